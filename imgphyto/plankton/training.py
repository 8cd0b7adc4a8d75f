"""`plankton train`."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from imgphyto.batch.runner import count_workers, one_thread
from imgphyto.io.atomic import refuse_overwriting_input
from imgphyto.learn.folds import grouped_folds
from imgphyto.plankton.batches import over_images, warn_of
from imgphyto.plankton.catalogue import FEATURE_VERSION, PAPER_NAMES
from imgphyto.plankton.classification import with_threshold
from imgphyto.plankton.discovery import Inputs, as_list
from imgphyto.plankton.labels import Labels, find_labelled
from imgphyto.plankton.measuring import measure_piece
from imgphyto.plankton.model import HeldOut, PlanktonModel
from imgphyto.plankton.paper_recipe import fit_paper
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError

RECIPES = ("paper",)
_PAPER_THRESHOLD = 0.65


def train(
    labelled: Inputs,
    output: str | Path | None = None,
    *,
    labels: Labels = None,
    recipe: str = "paper",
    threshold: float | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> PlanktonModel:
    """Train on a folder per class, or on any input with `labels`, and save to `output` if given.

    `labels` is a table of id and class, or one class for each array. Images that could not be
    used are listed in `settings["skipped"]`.
    """
    if recipe not in RECIPES:
        raise InputError(f"There is no recipe {recipe!r}. Choose from {', '.join(RECIPES)}.")
    inputs = as_list(labelled)
    if output is not None:
        refuse_overwriting_input(output, labels, *inputs)
    found = find_labelled(inputs, labels)
    pieces = list(over_images(measure_piece, lambda: found.sources, workers))
    skipped = warn_of(found.skipped + [item for piece in pieces for item in piece.skipped])
    ids = [id_ for piece in pieces for id_ in piece.ids]
    classes, codes = np.unique([found.class_of[id_] for id_ in ids], return_inverse=True)
    if len(classes) < 2:
        cause = f"only {classes[0]}" if len(classes) else f"none: {skipped[0].reason}"
        raise InputError(f"Training needs images of two classes or more, and found {cause}.")

    groups = _groups(ids, codes)
    values = np.concatenate([piece.columns(PAPER_NAMES) for piece in pieces])
    with one_thread():
        folds = grouped_folds(codes, groups, seed=seed)
        fitted = fit_paper(values, codes, folds, count_workers(workers))
    model = PlanktonModel(
        recipe=recipe,
        feature_version=FEATURE_VERSION,
        classes=classes.tolist(),
        columns=[PAPER_NAMES[column] for column in fitted.columns],
        scaling=fitted.scaling,
        classifier=fitted.classifier,
        thresholds=np.full(len(classes), _PAPER_THRESHOLD),
        held_out=HeldOut(ids, codes, fitted.held_out.astype(np.float32)),
        settings={
            **fitted.setting._asdict(),
            "seed": seed,
            "folds": len(folds),
            "bins_kept_whole": groups is not None,
            "skipped": [asdict(item) for item in skipped],
        },
    )
    model = with_threshold(model, threshold)
    if output is not None:
        model.save(output)
    return model


def _groups(ids: list[str], codes: NDArray[np.intp]) -> NDArray[np.intp] | None:
    """Number the images by bin. None if no two classes could then be tested against each other."""
    groups = np.unique([bin_of(id_) or id_ for id_ in ids], return_inverse=True)[1]
    groups_of_class = np.bincount(np.unique(np.column_stack([codes, groups]), axis=0)[:, 0])
    return groups if np.count_nonzero(groups_of_class > 1) > 1 else None
