"""`plankton train`."""

import hashlib
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgphyto.batch.runner import count_workers
from imgphyto.batch.threads import one_thread
from imgphyto.features.catalogue import FEATURE_VERSION
from imgphyto.features.networks import Backbone
from imgphyto.io.class_map import ClassMap, ClassMapSource
from imgphyto.io.outputs import Report, open_output
from imgphyto.io.storage import is_url
from imgphyto.learn.ensemble import Member
from imgphyto.learn.inputs import check_integers
from imgphyto.learn.kernel_ridge import class_was_seen
from imgphyto.learn.novelty import NOVEL_FROM
from imgphyto.learn.projection import Projection
from imgphyto.learn.validation import grouped_folds, thresholds_for_precision
from imgphyto.plankton.close_ups import CloseUp
from imgphyto.plankton.distortions import COPIES, copies_of
from imgphyto.plankton.inputs import (
    IMAGE_READING,
    Images,
    Inputs,
    Picture,
    as_list,
    bin_of,
    check_scale,
    pictures_of,
)
from imgphyto.plankton.labels import LabelledImages, Labels, find_labelled, label_sources
from imgphyto.plankton.measurement import Measurer
from imgphyto.plankton.model import HeldOut, PlanktonModel, with_threshold
from imgphyto.plankton.recipes import (
    PERCEPTRONS,
    Others,
    Plan,
    fit_families,
    fit_paper,
    fit_perceptrons,
    make_plan,
)
from imgphyto.plankton.run_folder import over_images
from imgphyto.records.arrays import Floats
from imgphyto.records.errors import InputError, Skipped, check_choice, warn_of

_RECIPES = ("fast", "deep", "paper")
_PAPER_THRESHOLD, _DEFAULT_PRECISION = 0.65, 0.9
_PAIRS_NAMED = 5
# Without a bin that holds more of a class than this, a fold says little about the whole model.
_MOST_OF_A_CLASS = 0.8


class Library(NamedTuple):
    """Labelled images as a plan needs them: its columns, and close-ups for each of its designs.

    `copies` has the columns of distorted copies of the rows `copied`.
    """

    ids: list[str]
    labels: list[str]
    values: NDArray[np.float32]
    copied: NDArray[np.intp]
    copies: NDArray[np.float32]
    close_ups: Sequence[NDArray[np.uint8]] = ()


def train(
    labelled: Inputs,
    output: str | Path | None = None,
    *,
    labels: Labels = None,
    class_map: ClassMapSource = None,
    recipe: str = "fast",
    backbone: str | Path | Backbone | PlanktonModel | None = None,
    precision: float | None = None,
    threshold: float | None = None,
    pixels_per_um: float | None = None,
    workers: int | None = None,
    seed: int = 0,
    report: Report = None,
) -> PlanktonModel:
    """Train a classifier on labelled images.

    Parameters
    ----------
    labelled : path or list
        A folder or zip with a folder for each class. With `labels`, any input of `features`.
    output : path, optional
        The model file to write. If the training of a network is killed, the same call goes on from
        a checkpoint beside this file.
    labels : path, DataFrame or list, optional
        A table of id and class, annotation files or class folders, or a list of these. Or else one
        class for each item of `labelled`.
    class_map : path, DataFrame or dict, optional
        Old and new names, to merge or rename classes.
    recipe : {"fast", "deep", "paper"}
        `deep` needs the extra of that name. It adds a small network that is trained on the images,
        or a frozen pretrained one if they are under 5,000. `paper` follows Sosik & Olson.
    backbone : str, path, Backbone or PlanktonModel, optional
        For `deep`: a pretrained network by its Hugging Face name or its folder, which is fine-tuned
        from 2,000 images. Or a model from `import_model`, whose network then describes the images.
    precision : float, optional
        Each class gets the threshold that gives it this precision in cross-validation. The default
        is 0.9, except that `paper` has one threshold of 0.65.
    threshold : float, optional
        One least probability for all classes, in place of `precision`.
    pixels_per_um : float, optional
        The scale of the images. Without it, lengths are shown in pixels.
    workers : int, optional
        The number of processes. The default is one for each core.
    seed : int
        Decides the folds of cross-validation, and the random choices in training.
    report : path, optional
        A page to write.

    Returns
    -------
    PlanktonModel
        Its `skipped` lists what could not be used, and its `notes` what to know about the labels.

    References
    ----------
    Sosik & Olson 2007, Limnology and Oceanography: Methods 5, 204-216.

    Examples
    --------
    >>> from imgphyto import plankton
    >>> from imgphyto.synthetic.plankton import draw_plankton
    >>> rng, names = np.random.default_rng(0), ["chain", "pennate"] * 6
    >>> images = [draw_plankton(name, rng) for name in names]
    >>> train(images, labels=names, workers=1).classes
    ['chain', 'pennate']
    """
    check_choice("recipe", recipe, _RECIPES)
    if backbone is not None and recipe != "deep":
        raise InputError(f"The {recipe} recipe has no backbone. Choose the deep recipe.")
    if precision is not None and (threshold is not None or not 0 <= precision <= 1):
        raise InputError("Give either a precision or a threshold, from 0 to 1.")
    check_scale(pixels_per_um)
    check_integers(0, seed=seed)
    inputs = as_list(labelled)
    read = [inputs, label_sources(labels, inputs), class_map, backbone]
    with open_output(
        "plankton train", output, inputs=read, report=report, model=PlanktonModel, suffixes=None
    ) as out:
        mapping = ClassMap.load(class_map)
        found = find_labelled(inputs, labels, mapping)
        plan = make_plan(recipe, list(found.class_of.values()), backbone)
        library, skipped = measure_library(found, plan, seed, workers)
        if len(set(names := library.labels)) < 2:
            cause = f"only {names[0]}" if names else f"none: {skipped[0].reason}"
            raise InputError(f"Training needs images of two classes or more, and found {cause}.")
        checkpoints = _checkpoints_of(output) if plan.designs else None
        model = fit_model(plan, library, seed, workers, checkpoints)
        model.settings["skipped"] = [asdict(item) for item in warn_of(skipped)]
        if mapping.renames:
            model.settings["class_map"] = mapping.renames
        if notes := [*plan.notes, *found.notes, *_filed_twice(library)]:
            model.settings["notes"] = notes
        if precision is not None:
            held_out = model.held_out
            thresholds = thresholds_for_precision(held_out.probabilities, held_out.codes, precision)
            model = replace(model, thresholds=thresholds)
        model = with_threshold(model, threshold)
        out.write_model(model)
    if checkpoints:
        shutil.rmtree(checkpoints, ignore_errors=True)
    if out.page:
        from imgphyto.plankton.pages.models import write_training_page

        write_training_page(out.page, model, out.record, found.sources, pixels_per_um)
    return model


def _checkpoints_of(output: str | Path | None) -> Path | None:
    if output is None or is_url(output):
        return None
    return Path(output).with_name(f".{Path(output).name}.checkpoints")


def _filed_twice(library: Library) -> list[str]:
    """Point out images that are under two classes. Only identical ones agree in every feature."""
    copies: dict[bytes, dict[str, str]] = defaultdict(dict)
    for id_, row, label in zip(library.ids, library.values, library.labels, strict=True):
        copies[hashlib.sha1(row.tobytes()).digest()].setdefault(label, id_)
    if not (disputed := [files for files in copies.values() if len(files) > 1]):
        return []
    pairs = Counter(" and ".join(sorted(files)) for files in disputed)
    commonest = "; ".join(f"{pair} ({count:,})" for pair, count in pairs.most_common(_PAIRS_NAMED))
    first, second, *_ = disputed[0].values()
    return [
        f"{len(disputed):,} identical images are filed under two classes or more, such as {first} "
        f"and {second}. Most are in {commonest}. Remove the wrong copies, or merge the classes "
        "with a class map."
    ]


def fit_model(
    plan: Plan,
    library: Library,
    seed: int = 0,
    workers: int | None = None,
    checkpoints: Path | None = None,
) -> PlanktonModel:
    """Train on a measured library. Networks keep their progress in the folder `checkpoints`."""
    classes, codes = np.unique(library.labels, return_inverse=True)
    groups, workers = _groups(library.ids, codes), count_workers(workers)
    split = partial(grouped_folds, codes, groups, seed=seed)
    measurer, columns, logits, members = plan.measurer, plan.columns, [], []
    for design, close_ups in zip(plan.designs, library.close_ups, strict=True):
        from imgphyto.plankton.network_training import train_network

        halves = split(folds=2)
        network, scores = train_network(
            design, close_ups, codes, halves, seed, workers, checkpoints
        )
        members.append(Member(scores, class_was_seen(codes, halves)))
        logits.append(Projection(len(columns) + np.arange(len(classes)), None))
        measurer = replace(measurer, networks=(*measurer.networks, network))
        columns = columns + network.names

    def others(values: Floats, changes: Floats, scales: Floats) -> Others:
        folds = split(folds=PERCEPTRONS)
        perceptrons, member = fit_perceptrons(values, changes, scales, codes, folds, seed, workers)
        return perceptrons, [member, *members]

    # BLAS rounds differently on more threads, and the model must not depend on `workers`.
    with one_thread():
        folds = split()
        if plan.recipe == "paper":
            fitted = fit_paper(library.values, codes, folds, workers)
            thresholds = np.full(len(classes), _PAPER_THRESHOLD)
        else:
            is_ensemble = members or plan.with_perceptrons
            pairs = library.values[library.copied], library.copies
            fitted = fit_families(
                plan.families, library.values, codes, folds, pairs, others if is_ensemble else None
            )
            thresholds = thresholds_for_precision(fitted.held_out, codes, _DEFAULT_PRECISION)
    novelty = None if fitted.novelty is None else fitted.novelty.astype(np.float32)
    return PlanktonModel(
        recipe=plan.recipe,
        feature_version=FEATURE_VERSION,
        classes=classes.tolist(),
        measurer=measurer,
        columns=columns,
        projections=fitted.projections + logits,
        classifier=fitted.classifier,
        thresholds=thresholds,
        novelty_limit=NOVEL_FROM,
        held_out=HeldOut(library.ids, codes, fitted.held_out.astype(np.float32), novelty),
        settings={
            **fitted.setting,
            **({"backbone": plan.backbone} if plan.backbone else {}),
            "seed": seed,
            "folds": len(folds),
            "bins_kept_whole": groups is not None,
            "image_reading": IMAGE_READING,
        },
    )


def measure_library(
    found: LabelledImages, plan: Plan, seed: int, workers: int | None
) -> tuple[Library, list[Skipped]]:
    drawn = [CloseUp(design.side_px) for design in plan.designs]
    measurer = replace(plan.measurer, networks=(*plan.measurer.networks, *drawn))
    count, skipped, columns = len(found.class_of), found.skipped, plan.columns
    # Frozen networks are slow, and ignore distortions as it is. A copy keeps their columns.
    of_copies, share = Measurer(True), COPIES / max(count, 1) * (plan.recipe != "paper")
    own = np.isin(columns, of_copies.names)
    varied = list(compress(columns, own))

    def measure(images: Images | Skipped) -> tuple[list[str], list[Skipped], list[NDArray], dict]:
        distorted: list[Picture] = []

        def read_once() -> Iterator[Picture | Skipped]:
            for picture in pictures_of(images):
                distorted.extend(copies_of([picture], share, seed))
                yield picture

        piece = measurer.of_pictures(read_once())
        close_ups = [piece.columns(one.names).astype(np.uint8) for one in drawn]
        parts: list[NDArray] = [piece.columns(columns).astype(np.float32), *close_ups]
        made = of_copies.of_pictures(distorted)
        copies = dict(zip(made.ids, made.columns(varied).astype(np.float32), strict=True))
        return piece.ids, piece.skipped, parts, copies

    ids: list[str] = []
    copy_of: dict[str, NDArray[np.float32]] = {}
    tables: list[NDArray] = [np.empty((count, len(columns)), np.float32)]
    tables += [np.empty((count, one.side_px, one.side_px), np.uint8) for one in drawn]
    for measured, failed, parts, copies in over_images(measure, lambda: found.sources, workers):
        for table, part in zip(tables, parts, strict=True):
            table[len(ids) : len(ids) + len(part)] = part.reshape(-1, *table.shape[1:])
        ids += measured
        skipped += failed
        copy_of |= copies
    values, *close_ups = (table[: len(ids)] for table in tables)
    copied = np.flatnonzero([id_ in copy_of for id_ in ids])
    labels, distorted = [found.class_of[id_] for id_ in ids], values[copied]
    for copy, row in zip(distorted, copied, strict=True):
        copy[own] = copy_of[ids[row]]
    return Library(ids, labels, values, copied, distorted, close_ups), skipped


def _groups(ids: list[str], codes: NDArray[np.intp]) -> NDArray[np.intp] | None:
    """Number the images by bin. None if holding out whole bins would leave too little to learn."""
    groups = np.unique([bin_of(id_) or id_ for id_ in ids], return_inverse=True)[1]
    pairs, sizes = np.unique(np.column_stack([codes, groups]), axis=0, return_counts=True)
    takes_its_class = sizes > _MOST_OF_A_CLASS * np.bincount(codes)[pairs[:, 0]]
    testable_classes = np.count_nonzero(np.bincount(pairs[:, 0]) > 1)
    return groups if testable_classes > 1 and 2 * sizes @ takes_its_class <= len(ids) else None
