"""The pages of `train` and `evaluate`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from imgphyto.plankton.mislabelled import suspects
from imgphyto.plankton.model import PlanktonModel
from imgphyto.plankton.pages.figures import plot_features
from imgphyto.plankton.pages.pictures import probability_note, read_tiles
from imgphyto.plankton.pages.summaries import evaluation_overview, features_used, model_overview
from imgphyto.plankton.sources import Images
from imgphyto.report.page import Block, Section, Widget, write_page
from imgphyto.report.tiles import REPORT_PIXELS, TILE_ASSETS

if TYPE_CHECKING:
    from imgphyto.plankton.assessment import PlanktonEvaluation

_MOST_IMAGES, _MOST_IN_A_CELL = 3000, 60


def write_training_page(
    path: Path, model: PlanktonModel, sources: Iterable[Images], pixels_per_um: float | None
) -> None:
    held_out, classes = model.held_out, np.array(model.classes, object)
    images = pd.DataFrame(
        {
            "id": held_out.ids,
            "true_class": classes[held_out.codes],
            "best_class": classes[held_out.probabilities.argmax(1)],
            "probability": held_out.probabilities.max(1),
        }
    )
    doubted: list[Block] = [
        "Cross-validation doubts these labels by 10 to 1. To correct them by clicking, give "
        "plankton review the same images and labels, and this model.",
        table := suspects(model).round(3),
    ]
    sections = [
        Section("Cross-validation", model_overview(model)),
        _confusion(images, model.classes, sources, pixels_per_um),
        Section("Doubtful labels", doubted if len(table) else []),
        _features(model),
    ]
    write_page(path, "Plankton model", sections)


def write_evaluation_page(
    path: Path,
    scores: "PlanktonEvaluation",
    model: PlanktonModel,
    sources: Iterable[Images],
    pixels_per_um: float | None,
) -> None:
    thresholds: list[Block] = [
        "The share that each threshold leaves unclassified, and the accuracy on the rest.",
        scores.threshold_effect.round(3),
    ]
    sections = [
        Section("Scores", evaluation_overview(scores)),
        _confusion(scores.images, scores.classes, sources, pixels_per_um),
        Section("Thresholds", thresholds),
        _features(model),
    ]
    write_page(path, "Plankton evaluation", sections)


def _confusion(
    images: pd.DataFrame, classes: list[str], sources: Iterable[Images], pixels_per_um: float | None
) -> Section:
    pair = ["true_class", "best_class"]
    counts = images.groupby(pair).size()
    # Every cell gets an image before any gets its second.
    shuffled = images.sample(frac=1, random_state=0)
    turn = shuffled.groupby(pair).cumcount()
    chosen = turn[turn < _MOST_IN_A_CELL].nsmallest(max(_MOST_IMAGES, len(counts))).index
    shown = images.loc[chosen].sort_values("probability", ascending=False, kind="stable")
    tiles, _ = read_tiles(sources, set(shown["id"]), REPORT_PIXELS)
    cells: dict[tuple[str, str], list] = {cell: [] for cell in counts.index}
    for image in shown[shown["id"].isin(tiles.keys())].itertuples():
        cell = cells[image.true_class, image.best_class]
        cell.append([*tiles[image.id], probability_note(image.probability)])
    data = {
        "classes": classes,
        "cells": [
            [classes.index(true), classes.index(best), count, cells[true, best]]
            for (true, best), count in counts.items()
        ],
        "pixelsPerUm": pixels_per_um,
    }
    hint = "Click a cell to see its images, and double-click an image to enlarge it."
    return Section("Confusion matrix", [hint, Widget("confusion", data, TILE_ASSETS)])


def _features(model: PlanktonModel) -> Section:
    settings = {name: v for name, v in model.settings.items() if isinstance(v, int | float)}
    if model.recipe != "paper":
        about = "This recipe reads whole families, and cross-validation chose a weight for each."
        return Section("Features and settings", [about, settings, plot_features(model)])
    used = features_used(model)
    used.insert(0, "rank", range(1, len(used) + 1))
    about = f"Q-alpha selected {len(used)} features. The table starts with the most relevant."
    return Section("Features and settings", [about, settings, plot_features(model), used])
