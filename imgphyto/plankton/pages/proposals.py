"""Which images a review page holds, under which class or cluster, and in what order.

Each function returns rows indexed by id, in the order shown, with a `group`, a `warning` and a
`probability`. An empty `group` means that nothing is proposed.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from imgphyto.batch.threads import one_thread
from imgphyto.learn.novelty import NOVEL_FROM
from imgphyto.plankton.batches import over_images
from imgphyto.plankton.fast_recipe import FAST_COLUMNS
from imgphyto.plankton.measuring import Measurer
from imgphyto.plankton.mislabelled import suspects
from imgphyto.plankton.model import PlanktonModel
from imgphyto.plankton.pages.figures import check_classes
from imgphyto.plankton.pages.pictures import select_images
from imgphyto.records.errors import InputError, Skipped

MOST_IMAGES = 20_000
_MOST_CLUSTERS = 100
# A rival to a person's label that is more probable than this is worth a mark.
_SURE_FROM = 0.9


def by_class(
    images: pd.DataFrame, classes: Sequence[str], model: PlanktonModel | None
) -> pd.DataFrame:
    """Doubted labels first, then novel images, then the least probable."""
    labelled, best = images["label"].notna(), images["best_class"]
    rival = best.where(labelled & (images["label"] != best) & (images["probability"] > _SURE_FROM))
    if model is not None:
        # A model agrees with the labels that it learnt, so only cross-validation can doubt them.
        doubted = suspects(model).set_index("id").reindex(images.index)
        rival = doubted["suggested"].where(doubted["labelled"] == images["label"], rival)
    is_novel = (images["novelty"] > NOVEL_FROM) & ~labelled
    rows = images.assign(
        group=best.fillna(""),
        warning=np.where(rival.notna(), rival.astype(str) + "?", np.where(is_novel, "novel", "")),
        doubt=(1 - images["probability"].fillna(0) + is_novel - labelled + 4 * rival.notna()),
    )
    filed = rows["label"].fillna(rows["group"])
    check_classes(classes, sorted(set(filed)))
    rows = rows[filed.isin(classes)] if classes else rows
    rows = rows.sort_values("doubt", ascending=False, kind="stable")
    # Where not all fit, every class gets the same room, so that the rare ones are there whole.
    turn = rows.groupby(filed).cumcount()
    return rows[rows.index.isin(turn.nsmallest(MOST_IMAGES).index)]


def by_cluster(
    images: pd.DataFrame, sources: list, count: int | None, seed: int, workers: int | None
) -> tuple[pd.DataFrame, list[Skipped]]:
    """The most typical of each cluster first. Where not all fit, a random draw."""
    from imgphyto.plankton.pages.clusters import cluster

    drawn = images.sample(min(len(images), MOST_IMAGES), random_state=seed).index
    pieces = list(select_images(sources, set(drawn)))
    ids, values, skipped = [], [], []
    for measured in over_images(Measurer(with_structure=True), lambda: pieces, workers):
        ids += measured.ids
        values.append(measured.columns(FAST_COLUMNS).astype(np.float32))
        skipped += measured.skipped
    if not ids:
        raise InputError(f"No image could be read. The first: {skipped[0].reason}")
    count = count or min(_MOST_CLUSTERS, round((len(ids) / 2) ** 0.5))
    with one_thread():
        numbers, distances = cluster(np.concatenate(values), count, seed)
    names = [f"Cluster {number + 1:0{len(str(count))}}" for number in numbers]
    rows = images.loc[ids].assign(group=names, warning="", probability=np.nan)
    return rows.iloc[np.argsort(distances, kind="stable")], skipped
