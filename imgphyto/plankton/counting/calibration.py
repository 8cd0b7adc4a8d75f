"""`plankton calibrate`, and the file that it writes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.batch.runner import one_thread
from imgphyto.io.existing_outputs import check_model_output
from imgphyto.io.model_store import check_whole, load_model, model_hash, save_model
from imgphyto.io.tables import Table, column_key
from imgphyto.learn.count_correction import ErrorRates
from imgphyto.learn.recalibration import Recalibration
from imgphyto.learn.residual_confusion import ResidualConfusion
from imgphyto.plankton.class_map import ClassMap, ClassMapSource
from imgphyto.plankton.counting.examples import Examples, cross_validated, labelled_results
from imgphyto.plankton.counting.results import Results
from imgphyto.plankton.discovery import Inputs, as_list
from imgphyto.plankton.model import PlanktonModel
from imgphyto.records.errors import InputError, warn_of
from imgphyto.report.results import Report, Summarised, page_path

_KIND = "plankton calibration"


@dataclass(frozen=True)
class Calibration(Summarised):
    """A classifier's error rates. `classes` starts with `unclassified`.

    `model` is the classifier's hash, if it is one of ours.
    """

    TITLE = "Plankton calibration"

    classes: list[str]
    rates: ErrorRates
    class_map: ClassMap
    model: str | None
    settings: dict[str, Any]

    @classmethod
    def load(cls, source: "str | Path | Calibration") -> "Calibration":
        if isinstance(source, Calibration):
            return source
        types = (cls, ErrorRates, Recalibration, ResidualConfusion, ClassMap)
        loaded = load_model(source, kind=_KIND, types=types)
        check_whole(loaded, cls, source, "calibration")
        return loaded

    def save(self, path: str | Path) -> None:
        save_model(path, self, kind=_KIND)

    @property
    def hash(self) -> str:
        return model_hash(self)

    @property
    def is_thresholded(self) -> bool | None:
        """Whether it was made from classes after a threshold, with no best class beside them."""
        return False if self.rates.recalibration else self.settings.get("thresholded")

    def class_map_with(self, source: ClassMapSource) -> ClassMap:
        """Its own class map, to which another may add facts about classes, but no merging."""
        own, given = self.class_map, ClassMap.load(source)
        spelled = {column_key(name): name for name in self.classes}
        for key in [*own.renames, *spelled]:
            before, after = own.renames.get(key, key), given.renames.get(key, key)
            if column_key(after) not in (key, column_key(before)):
                raise InputError(
                    f"The class map turns {spelled.get(key, key)} into {after}, and the "
                    "calibration does not. Give the class map to `calibrate`."
                )
        renames = {key: name for key, name in given.renames.items() if key not in spelled}
        diatoms = {spelled.get(column_key(name), name): is_ for name, is_ in given.diatoms.items()}
        return ClassMap(renames | own.renames, own.diatoms | diatoms)

    @property
    def confusion(self) -> pd.DataFrame:
        """Labelled images by true class (rows) and the classifier's class (columns)."""
        return pd.DataFrame(self.rates.confusion, self.classes, self.classes)

    @property
    def per_class(self) -> pd.DataFrame:
        """Each class's examples, the share of them found, and the share of its label that is it."""
        confusion = self.confusion
        right = pd.Series(np.diag(confusion), self.classes)
        columns = {
            "examples": confusion.sum(axis=1),
            "recall": right / confusion.sum(axis=1),
            "precision": right / confusion.sum(),
        }
        table = pd.DataFrame(columns).rename_axis("class").reset_index()
        return table if self.rates.examples[0] else table[1:].reset_index(drop=True)

    def overview(self) -> list:
        from imgphyto.plankton.pages.summaries import calibration_overview

        return calibration_overview(self)

    def __repr__(self) -> str:
        return (
            f"<Calibration: {len(self.classes) - 1} classes, {self.rates.examples.sum():,} images "
            f"from {self.settings['source']}>"
        )


def calibrate(
    results: Inputs = None,
    output: str | Path | None = None,
    *,
    labels: Table | None = None,
    model: str | Path | PlanktonModel | None = None,
    class_map: ClassMapSource = None,
    report: Report = None,
    workers: int | None = None,
) -> Calibration:
    """Measure a classifier's error rates, and save them to `output` if given.

    Give any tool's `results` with `labels` for fully labelled samples: a table, annotation files
    or a folder per class. Or give only a `model`, whose cross-validation then stands in.
    `report` names a page to write.
    """
    if (results is None) != (labels is None) or (results is None) == (model is None):
        raise InputError(
            "Give a classifier's results with --labels for the same images. With no labelled "
            "samples, give only --model."
        )
    if output is not None:
        paths = [] if isinstance(results, pd.DataFrame) else as_list(results)
        check_model_output(output, _KIND, labels, model, class_map, *paths)
    mapping, page = ClassMap.load(class_map), page_path(report, None, output)
    made_by: str | None
    if model is not None:
        loaded = PlanktonModel.load(model)
        found, made_by = cross_validated(loaded, mapping.rename), loaded.hash
    else:
        scores = Results.find(results, mapping.rename, workers)
        made_by = scores.provenance.one_model()
        found = labelled_results(scores, labels, mapping.rename)
    calibration = Calibration(
        list(found.scored.names),
        _fit(found),
        mapping,
        made_by,
        {
            "source": "labelled samples" if model is None else "cross-validation",
            "unknown_classes": found.unknown_classes,
            "thresholded": found.scored.is_thresholded,
            "skipped": [asdict(item) for item in warn_of(found.skipped)],
        },
    )
    if output is not None:
        calibration.save(output)
    if page:
        from imgphyto.plankton.pages.count_pages import write_calibration_page

        write_calibration_page(page, calibration)
    return calibration


def _fit(found: Examples) -> ErrorRates:
    scored = found.scored
    if len(np.unique(found.codes[found.codes > 0])) < 2:
        raise InputError(
            "Calibration needs labelled images of two or more of the classifier's classes. "
            f"The labels have {', '.join(found.unknown_classes[:5]) or 'no others'}, and the "
            f"classifier has {', '.join(scored.names[1:6])}. A class map can rename them."
        )
    with one_thread():
        return ErrorRates.fit(
            found.codes, scored.best, scored.top, scored.scores, len(scored.names), scored.novelty
        )
