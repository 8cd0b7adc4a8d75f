"""`plankton review`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from imgphyto.batch.parts import fingerprint
from imgphyto.io.tables import Table
from imgphyto.plankton.classification import classify
from imgphyto.plankton.counting.pooling import check_scale
from imgphyto.plankton.discovery import Inputs, as_list, find_sources, is_path
from imgphyto.plankton.exports.pictures import Classed
from imgphyto.plankton.labels import find_labelled
from imgphyto.plankton.model import UNCLASSIFIED, PlanktonModel
from imgphyto.plankton.pages.census import brief_results
from imgphyto.plankton.pages.pictures import probability_note, read_tiles
from imgphyto.plankton.pages.proposals import by_class, by_cluster
from imgphyto.plankton.sources import ImageFiles, bin_of, workload
from imgphyto.records.errors import InputError, Skipped, warn_of
from imgphyto.report.page import Section, Widget, check_page_path, write_page
from imgphyto.report.tiles import REVIEW_PIXELS, TILE_ASSETS, Tile

_MOST_CANDIDATES = 2_000_000
_ASSETS = (*TILE_ASSETS, "review_labels.js", "review_selection.js")


@dataclass(frozen=True)
class Review:
    """A review page. `images` has the `id`, `group` and `label` of those on it, out of `found`."""

    output: Path
    images: pd.DataFrame
    found: int
    skipped: list[Skipped]


def review(
    inputs: Inputs,
    output: str | Path,
    *,
    model: str | Path | PlanktonModel | None = None,
    results: Inputs = None,
    labels: Table | None = None,
    classes: Sequence[str] = (),
    clusters: int | None = None,
    pixels_per_um: float | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Review:
    """Write a page on which a person labels up to 20,000 images, and saves a table of labels.

    A `model`, or any classifier's `results`, proposes the classes, and `classes` limits the page
    to some. With neither, the images come in `clusters` of similar ones, to be named. `labels` is
    earlier work to go on from: a table, annotations, or the input itself if it is class folders.
    """
    items, classes = as_list(inputs), [classes] if isinstance(classes, str) else classes
    path = check_page_path(output, *items)
    check_scale(pixels_per_um)
    has_classifier = model is not None or results is not None
    if clusters is not None and (has_classifier or clusters < 1):
        raise InputError("Give 1 or more clusters, and only when there is no model or results.")
    if classes and not has_classifier:
        raise InputError("Only a model or results can say which images are of a class.")
    sources = list(find_sources(items))
    if (size := sum(map(workload, sources))) > _MOST_CANDIDATES:
        raise InputError(
            f"The input has about {size:,.0f} images, and a review chooses among at most "
            f"{_MOST_CANDIDATES:,}. Name fewer bins or folders."
        )

    loaded = None if model is None else PlanktonModel.load(model)
    images, skipped = _candidates(items, sources, loaded, results, labels, workers)
    if has_classifier:
        rows = by_class(images, classes, loaded)
    else:
        rows, unmeasured = by_cluster(images, sources, clusters, seed, workers)
        skipped += unmeasured
    tiles, unread = read_tiles(sources, set(rows.index), REVIEW_PIXELS, workers)
    skipped = list({item.reason: item for item in skipped + unread}.values())
    if (rows := rows[rows.index.isin(tiles.keys())]).empty:
        raise InputError(f"No image could be read. The first: {skipped[0].reason}")

    known = set(loaded.classes if loaded else []) | set(images["label"].dropna())
    known |= set(images["best_class"].dropna()) - {UNCLASSIFIED}
    data = _page_data(rows, tiles, known) | {
        "others": _others(images.drop(rows.index), rows),
        "table": f"{path.stem}_labels.csv",
        "pixelsPerUm": pixels_per_um,
    }
    write_page(path, "Plankton review", [Section("", [Widget("review", data, _ASSETS)])])
    shown = rows[["group", "label"]].rename_axis("id").reset_index()
    return Review(path, shown, len(images), warn_of(skipped))


def _candidates(
    items: list[Any],
    sources: list[Any],
    model: PlanktonModel | None,
    results: Inputs,
    labels: Table | None,
    workers: int | None,
) -> tuple[pd.DataFrame, list[Skipped]]:
    """Every image by id, with its `sample`, a person's `label`, and what the classifier said."""
    folders = [Path(item).resolve() for item in items if is_path(item)]
    if isinstance(labels, str | Path) and Path(labels).resolve() in folders:
        labels = pd.DataFrame(find_labelled(items).class_of.items(), columns=["id", "class"])
    if model is not None and results is None:
        results = classify(items, model, workers=workers)
    found = None if results is None else brief_results(results)
    classed = Classed(items, found, labels, str, [])
    images = classed.table.reindex(columns=["best_class", "probability", "novelty"])
    folder_of = {
        id_: s.folder_sample for s in sources if isinstance(s, ImageFiles) for id_ in s.ids
    }
    images["sample"] = [bin_of(id_) or folder_of.get(id_, "") for id_ in images.index]
    images["label"] = classed.table["class"].where(classed.table["is_manual"])
    return images, classed.skipped + (found.skipped if found else [])


def _page_data(rows: pd.DataFrame, tiles: dict[str, Tile], classes: set[str]) -> dict[str, Any]:
    groups = rows["group"].replace("", UNCLASSIFIED)
    names = sorted(classes | set(groups), key=lambda name: (name not in classes, name.casefold()))
    codes, samples = pd.factorize(rows["sample"])
    labels = [None if pd.isna(label) else label for label in rows["label"]]
    return {
        "images": [[*tiles[id_], probability_note(p)] for id_, p in rows["probability"].items()],
        "groups": [{"name": name, "isClass": name in classes} for name in names],
        "proposed": pd.Index(names).get_indexer(groups).tolist(),
        "warnings": rows["warning"].tolist(),
        "labels": labels,
        "samples": samples.tolist(),
        "sampleOf": codes.tolist(),
        # Kept work fits any page with these images and labels, in whatever order it shows them.
        "key": fingerprint(sorted(zip(map(tiles.get, rows.index), labels, strict=True))),
    }


def _others(off_page: pd.DataFrame, rows: pd.DataFrame) -> list[list[str | None]]:
    """Images that the saved table lists too: no earlier label is lost, and no sample looks whole.

    As many unlabelled images as a sample has labels are enough to show that it is partial.
    """
    is_labelled = off_page["label"].notna()
    room = pd.concat([rows["sample"], off_page["sample"][is_labelled]]).value_counts()
    turn = off_page.groupby(["sample", is_labelled]).cumcount()
    listed = off_page[is_labelled | (turn < room.reindex(off_page["sample"]).to_numpy())]
    columns = zip(listed.index, listed["sample"], listed["label"], strict=True)
    return [[id_, sample, None if pd.isna(label) else label] for id_, sample, label in columns]
