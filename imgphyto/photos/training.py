"""`photos train`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from imgphyto.correct.standard import Standard
from imgphyto.features.backbone import Backbone
from imgphyto.features.cell_grid import CellGrid
from imgphyto.io.existing_outputs import check_model_output
from imgphyto.io.labels import Labels, label_sources
from imgphyto.io.photo_files import Photos
from imgphyto.io.tables import Table
from imgphyto.photos.classes import Names, class_scheme
from imgphyto.photos.correction import learn_standard
from imgphyto.photos.examples import Examples, collect_examples
from imgphyto.photos.model import KIND, PhotoModel
from imgphyto.photos.references import load_reference
from imgphyto.photos.shots import Shot, gather, over_shots
from imgphyto.photos.teaching import fit_segmenter
from imgphyto.records.errors import InputError, Skipped, warn_of
from imgphyto.records.reference import Reference

DEFAULT_BACKBONE = "facebook/dinov2-small"


def train(
    photos: Photos,
    labels: Labels,
    output: str | Path | None = None,
    *,
    recipe: str = "fast",
    backbone: str | Path | Backbone | None = None,
    reference: Table | Reference | None = None,
    spacing_mm: float | None = None,
    positions: Labels | None = None,
    positive: Names = (),
    background: Names = (),
    seed: int = 0,
    workers: int | None = None,
) -> PhotoModel:
    """Learn a series' typical light and scale from `photos`, and its classes from `labels`.

    `positive` labels are fused into one class against the rest. Otherwise each label is a class,
    except those in `background` and any called background or other. The model is saved to `output`
    if that is given. The deep recipe's `backbone` is a Hugging Face name or a folder.
    """
    if backbone is not None and recipe != "deep":
        raise InputError(f"Only the deep recipe has a backbone, and this is {recipe!r}.")
    shots, skipped = gather(photos, labels, positions)
    if output is not None:
        marks = (*label_sources(labels), reference, positions)
        check_model_output(output, KIND, *marks, *(shot.source for shot in shots))
    labelled = only_labelled(shots, skipped)
    design = load_reference(reference, shots, spacing_mm)
    network = Backbone.load(backbone or DEFAULT_BACKBONE) if recipe == "deep" else None
    standard, unreadable = learn_standard(shots, design, recipe, workers)
    grid = None if recipe == "paper" else CellGrid(standard.longer_side, network)
    examples, unusable = examples_from(labelled, standard, grid, workers)
    counts = Counter(label for photo in examples for label in photo.labels)
    scheme = class_scheme(counts.elements(), positive, background)
    settings = {"seed": seed, "labels": dict(sorted(counts.items()))}
    model = PhotoModel(
        standard,
        scheme,
        grid,
        fit_segmenter(examples, scheme, standard, grid, seed),
        trained_on=[photo.fingerprint for photo in examples],
        settings=settings | ({"backbone": network.name} if network else {}),
        skipped=warn_of(skipped + unreadable + unusable),
    )
    if output is not None:
        model.save(output)
    return model


def only_labelled(shots: Sequence[Shot], skipped: Sequence[Skipped]) -> list[Shot]:
    labelled = [shot for shot in shots if shot.labels]
    if not labelled:
        raise InputError(f"None of the labels is on one of these photos. {skipped[0].reason}")
    return labelled


def examples_from(
    shots: Sequence[Shot], standard: Standard, grid: CellGrid | None, workers: int | None
) -> tuple[list[Examples], list[Skipped]]:
    examples, skipped = [], []
    for result in over_shots(
        partial(collect_examples, standard=standard, grid=grid), shots, "Reading labels", workers
    ):
        skipped += [result] if isinstance(result, Skipped) else result.skipped
        if isinstance(result, Examples) and result.labels:
            examples.append(result)
    if not examples:
        raise InputError(f"None of the labels can be used. {skipped[0].reason}")
    return examples, skipped
