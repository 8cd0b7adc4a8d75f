"""The labelled, classified images that a calibration learns from."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from imgphyto.io.tables import column_key
from imgphyto.plankton.counting.results import Results
from imgphyto.plankton.counting.scored import Codes, Rename, Scored, from_scores, joined
from imgphyto.plankton.label_matching import match_labels, spellings
from imgphyto.plankton.labels import label_rows
from imgphyto.plankton.model import PlanktonModel
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError, Skipped

# People check what a machine was sure of, or one taxon, so the rest of a sample is not like it.
_MOST_UNCHECKED = 0.05
# A training image is at no distance from itself, so its novelty is 0. That of others seldom is.
_MOST_FAMILIAR = 0.5


class Examples(NamedTuple):
    """`codes` are the true classes. Those in `unknown_classes` count as `unclassified`."""

    scored: Scored
    codes: Codes
    unknown_classes: list[str]
    skipped: list[Skipped]


def cross_validated(model: PlanktonModel, rename: Rename) -> Examples:
    held_out = model.held_out
    keys, scores = np.array(held_out.ids, object), held_out.probabilities.astype(np.float32)
    scored = from_scores(keys, model.classes, scores, None, rename, "The model")
    return _examples(scored, [rename(model.classes[code]) for code in held_out.codes], [])


def labelled_results(results: Results, labels: Any, rename: Rename) -> Examples:
    rows, skipped = _fully_labelled(label_rows(labels))
    # Only what might be labelled is kept, so `results` may be a whole year's.
    written = [*rows["id"], *rows.get("file", [])]
    bins, wanted = set(map(bin_of, written)), {min(spellings(id_), key=len) for id_ in written}
    pieces = []
    for piece in results:
        if piece.keys.dtype == object:
            pieces.append(
                piece.take(np.array([bool(spellings(i) & wanted) for i in piece.ids], bool))
            )
        elif piece.sample in bins:
            pieces.append(piece.take(np.arange(len(piece))))
    ids = [id_ for piece in pieces for id_ in piece.ids]
    class_of, unmatched = match_labels(ids, labels, rows=rows)
    if not class_of:
        raise InputError(f"No label fits a classified image. {unmatched[0].reason}")
    is_labelled = np.array([id_ in class_of for id_ in ids])
    scored = joined(pieces).take(is_labelled)
    if scored.novelty is not None and np.mean(scored.novelty == 0) > _MOST_FAMILIAR:
        raise InputError(
            "Most of the labelled images are ones that the model was trained on, and it makes "
            "almost no errors on those. Label other samples, or give only --model."
        )
    as_trained = partial(results.provenance.trained_with.among, scored.names)
    names = {label: as_trained(rename(label)) for label in set(class_of.values())}
    truth = [names[class_of[id_]] for id_ in ids if id_ in class_of]
    return _examples(scored, truth, results.skipped + skipped + unmatched)


def _fully_labelled(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Skipped]]:
    """Drop samples that are partly checked. In the rest, the default class is a choice too."""
    if "sample" not in rows:
        return rows, []
    unchecked = rows["status"].eq("machine").groupby(rows["sample"]).mean()
    partial = unchecked[unchecked > _MOST_UNCHECKED]
    skipped = [
        Skipped(
            name,
            f"{name or 'A sample'} has only a machine's label on {share:.0%} of its images.",
        )
        for name, share in partial.items()
    ]
    if len(partial) == len(unchecked) > 0:
        raise InputError(f"{skipped[0].reason} Error rates need fully labelled samples.")
    rows = rows[~rows["sample"].isin(partial.index)]
    return rows.assign(status=rows["status"].replace("default", "manual")), skipped


def _examples(scored: Scored, truth: list[str], skipped: list[Skipped]) -> Examples:
    """MATLAB allows no hyphen in a class name, so labels are matched without them."""
    loosely = {_loose(name): code for code, name in enumerate(scored.names)}
    place = {name: loosely.get(_loose(name)) for name in set(truth)}
    place |= {name: code for code, name in enumerate(scored.names)}
    unknown = sorted(name for name, code in place.items() if code is None)
    return Examples(scored, np.array([place[name] or 0 for name in truth]), unknown, skipped)


def _loose(name: str) -> str:
    return column_key(name.replace("-", ""))
