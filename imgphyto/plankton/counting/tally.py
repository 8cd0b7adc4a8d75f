"""Adding up a stream of classified images by group, and correcting the counts."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from imgphyto.learn.count_correction import Solow
from imgphyto.learn.count_likelihood import (
    Estimate,
    Floats,
    Likelihoods,
    class_sums,
    most_likely_counts,
)
from imgphyto.plankton.counting.calibration import Calibration
from imgphyto.plankton.counting.carbon import size_spectrum, size_terms
from imgphyto.plankton.counting.scored import Scored
from imgphyto.plankton.model import UNCLASSIFIED
from imgphyto.records.errors import InputError

ESTIMATORS = ("likelihood", "solow", "none")
# A group's images are corrected together: sample by sample, the small positive errors of an
# absent class would add up. Beyond this many, the group that has waited longest goes first.
_MOST_WAITING = 300_000


@dataclass
class Totals:
    """One group's sums, with a row for each class. All of them add up across parts of it.

    The columns of `counts` are the raw count, the corrected count, its variance from counting,
    its standard deviation from the error rates, which all parts share, and the count by best class.
    """

    counts: Floats = field(default_factory=lambda: np.zeros((0, 5)))
    sizes: Floats | None = None
    spectrum: Floats | None = None
    cue_sums: Floats = field(default_factory=lambda: np.zeros(2))
    misfit: float = np.nan


@dataclass
class _Part:
    raw: Floats
    by_best: Floats
    items: Likelihoods
    cue_sums: list[float]
    terms: Floats | None


class Tally:
    """Feed it with `add`, then call `finish`. `names` and `totals` hold the outcome."""

    def __init__(self, calibration: Calibration | None, estimator: str) -> None:
        self.estimator = estimator
        self.names = tuple(calibration.classes) if calibration else (UNCLASSIFIED,)
        self.rates = calibration.rates if calibration else None
        self._is_thresholded = calibration.is_thresholded if calibration else None
        self.totals: dict[Hashable, Totals] = {}
        self._scored_classes = set(self.names) if self.rates and self.rates.recalibration else None
        self._waiting: dict[Hashable, list[_Part]] = {}
        self._images_waiting = 0
        self._solow = Solow(self.rates) if self.rates and estimator == "solow" else None

    def add(self, group: Hashable, piece: Scored, pixels_per_um: float) -> None:
        if self.estimator != "none":
            self._check_form(piece)
        piece = self._in_our_classes(piece)
        sizes = piece.sizes if pixels_per_um > 0 else None
        part = _Part(
            np.bincount(piece.assigned).astype(float),
            np.bincount(piece.best).astype(float),
            self._likelihoods(piece),
            [piece.top.sum(dtype=float), np.nan if piece.novelty is None else piece.novelty.sum()],
            None if sizes is None else size_terms(sizes, pixels_per_um),
        )
        self._waiting[group] = [*self._waiting.pop(group, []), part]
        self._images_waiting += len(piece)
        while self._images_waiting > _MOST_WAITING:
            self._settle(next(iter(self._waiting)))

    def finish(self) -> None:
        for group in list(self._waiting):
            self._settle(group)
        if self.rates and self.estimator != "none":
            for totals in self.totals.values():
                totals.counts = widened(totals.counts, len(self.names))
                _, counts, counting, from_rates, by_best = totals.counts.T
                drift = self.rates.drift(counts, totals.cue_sums)
                from_rates[:] = np.sqrt(from_rates**2 + drift.variance(counts, counting, by_best))
                totals.misfit = drift.misfit

    def _check_form(self, piece: Scored) -> None:
        """A threshold changes the error rates, so it must be in both or in neither."""
        if {piece.is_thresholded, self._is_thresholded} == {True, False}:
            forms = {True: "only classes after a threshold", False: "each image's best class"}
            raise InputError(
                f"The results of {piece.sample} have {forms[not self._is_thresholded]}, and the "
                f"calibration was made from {forms[bool(self._is_thresholded)]}. Calibrate with "
                "results of the same kind."
            )

    def _in_our_classes(self, piece: Scored) -> Scored:
        if piece.scores is not None:
            self._scored_classes = self._scored_classes or set(piece.names)
            if odd := sorted(self._scored_classes.symmetric_difference(piece.names)):
                raise InputError(
                    f"{piece.sample} was scored with other classes than the "
                    f"{'calibration' if self.rates else 'samples before it'}: only one side has "
                    f"{', '.join(odd[:3])}. Use one classifier and one class map throughout."
                )
        if piece.names != self.names:
            self.names = tuple(dict.fromkeys(self.names + piece.names))
            if self.rates and len(self.names) > len(self.rates.examples):
                self.rates = self.rates.widened(len(self.names))
                self._solow = self._solow and Solow(self.rates)
        if not (self.rates and self.rates.recalibration and self.estimator == "likelihood"):
            piece = replace(piece, scores=None)
        return piece.coded_as(self.names)

    def _likelihoods(self, piece: Scored) -> Likelihoods:
        if self.rates is None or self.estimator == "none":
            return Likelihoods.certain(piece.assigned)
        if self.rates.recalibration and piece.scores is not None:
            return self.rates.recalibration.likelihoods(piece.scores, piece.is_novel)
        labels = self.rates.labels(piece.best, piece.top)
        return Likelihoods.certain(labels) if self._solow else self.rates.label_likelihoods(labels)

    def _estimate(self, items: Likelihoods) -> Estimate:
        if self.rates and self.estimator == "likelihood":
            return most_likely_counts(items, self.rates.examples)
        labelled = np.bincount(items.classes, minlength=len(self.names)).astype(float)
        return (
            self._solow.correct(labelled)
            if self._solow
            else Estimate(labelled, labelled, 0 * labelled)
        )

    def _settle(self, group: Hashable) -> None:
        parts, size = self._waiting.pop(group), len(self.names)
        raw = sum(widened(part.raw, size) for part in parts)
        by_best = sum(widened(part.by_best, size) for part in parts)
        self._images_waiting -= int(np.sum(raw))
        counts, counting, rates = self._estimate(Likelihoods.joined([part.items for part in parts]))
        totals = self.totals.setdefault(group, Totals())
        sums = np.column_stack([raw, counts, counting, np.sqrt(rates), by_best])
        totals.counts = widened(totals.counts, size) + sums
        totals.cue_sums += np.sum([part.cue_sums for part in parts], axis=0)
        weights = counts if self.estimator == "likelihood" else np.ones(size)
        for part in parts:
            if part.terms is not None:
                sizes = class_sums(*part.items, weights, part.terms)
                spectrum = size_spectrum(part.terms)
                if totals.sizes is not None and totals.spectrum is not None:
                    sizes += widened(totals.sizes, size)
                    spectrum += totals.spectrum
                totals.sizes, totals.spectrum = sizes, spectrum


def widened(rows: Floats, size: int) -> Floats:
    """Add rows of zeros for the classes that have turned up since."""
    if len(rows) == size:
        return rows
    wide = np.zeros((size, *rows.shape[1:]))
    wide[: len(rows)] = rows
    return wide
