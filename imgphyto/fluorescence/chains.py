"""Chains of steps written as text, such as `gaussian,snv,pca:3,knn:1`."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sklearn.base import is_classifier

from imgphyto.learn.gcs import GCSClassifier
from imgphyto.learn.neighbours import NearestNeighbours
from imgphyto.learn.psvm import PSVMClassifier
from imgphyto.learn.som import SOMClassifier
from imgphyto.learn.svm import RbfSvm
from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Bands
from imgphyto.spectral.band_selection import GeneticBands
from imgphyto.spectral.denoise import MovingAverage, SavitzkyGolay, WaveletDenoiser
from imgphyto.spectral.normalise import SNV, GrowingSpectra, MinMax, ScaleBased, UnitLength
from imgphyto.spectral.transform import BandScaler, Derivative, PrincipalComponents


class Kind(NamedTuple):
    """A kind of step: its class, and its options given its one number, if it takes one."""

    estimator: type
    options: Callable[[Any], dict[str, Any]] = lambda _: {}
    default: float | None = None


KINDS = {
    "square": Kind(MovingAverage, lambda n: {"window": int(n) | 1, "sigma": None}, 7),
    "gaussian": Kind(
        MovingAverage, lambda s: {"window": 2 * math.ceil(3 * s) + 1, "sigma": s}, 1.56
    ),
    "savgol": Kind(SavitzkyGolay, lambda n: {"window": int(n) | 1}, 13),
    "wavelet-soft": Kind(WaveletDenoiser, lambda n: {"levels": int(n)}, 3),
    "wavelet-hard": Kind(WaveletDenoiser, lambda n: {"levels": int(n), "threshold": "hard"}, 3),
    "minmax": Kind(MinMax),
    "gsm": Kind(GrowingSpectra),
    "snv": Kind(SNV),
    "sbn": Kind(ScaleBased, lambda n: {"noise_levels": int(n)}, 2),
    "unit": Kind(UnitLength),
    "derivative": Kind(Derivative, lambda n: {"separation": int(n)}, 5),
    "derivative2": Kind(Derivative, lambda n: {"separation": int(n), "order": 2}, 5),
    "scale": Kind(BandScaler),
    "genetic": Kind(GeneticBands, lambda n: {"count": int(n) or None}, 0),
    "pca": Kind(PrincipalComponents, lambda n: {"count": int(n)}, 3),
    "whiten": Kind(PrincipalComponents, lambda n: {"count": int(n), "whiten": 0.5}, 40),
    "knn": Kind(NearestNeighbours, lambda n: {"count": int(n)}, 1),
    "som": Kind(SOMClassifier, lambda n: {"rows": int(n), "columns": 2 * int(n)}, 4),
    "gcs": Kind(GCSClassifier, lambda n: {"cells": max(int(n), 3)}, 32),
    "psvm": Kind(PSVMClassifier, lambda e: {"epsilon": e}, 0.01),
    "svm": Kind(RbfSvm, lambda c: {"C": c}, 10),
}
_TAKE_FRACTIONS = ("gaussian", "psvm", "svm")
_LARGEST_NUMBER = {"som": 32, "svm": 1e9}
_LOSE_WAVELENGTHS = (Derivative, GeneticBands, PrincipalComponents)


def build_chain(chain: str, bands: Bands, *, seed: int = 0) -> list[Any]:
    """Return the chain's estimators, which `sklearn.pipeline.make_pipeline` also accepts."""
    steps = []
    context: dict[str, Any] = {"scan_starts": bands.scan_starts, "wavelengths": bands.along}
    context |= {"random_state": seed, "seed": seed}
    has_scans = True
    for word in chain.split(","):
        step = _build_step(word, chain)
        known = step.get_params()
        if "scan_starts" in known and not has_scans:
            raise InputError(f"In {chain!r}, {word} needs whole scans. Move it nearer the start.")
        steps.append(step.set_params(**{key: context[key] for key in context if key in known}))
        has_scans &= not isinstance(step, _LOSE_WAVELENGTHS)
    if [is_classifier(step) for step in steps] != [False] * (len(steps) - 1) + [True]:
        raise InputError(f"{chain!r} must end in its one classifier: knn, som, gcs, psvm or svm.")
    return steps


def build_chains(chains: Iterable[str], bands: Bands, *, seed: int) -> dict[str, list[Any]]:
    """Build several chains. Those that begin alike share their first steps."""
    shared: dict[tuple[str, ...], Any] = {}
    return {
        chain: [
            shared.setdefault(tuple(chain.split(",")[: place + 1]), step)
            for place, step in enumerate(build_chain(chain, bands, seed=seed))
        ]
        for chain in chains
    }


def _build_step(word: str, chain: str) -> Any:
    name, _, text = word.partition(":")
    if name not in KINDS:
        raise InputError(f"{chain!r} has no step {name!r}. The steps are: {', '.join(KINDS)}.")
    kind = KINDS[name]
    pattern = r"\d*\.?\d+" if name in _TAKE_FRACTIONS else r"\d+"
    largest = _LARGEST_NUMBER.get(name, 1000)
    if text and kind.default is None:
        raise InputError(f"In {chain!r}, {name} takes no number.")
    if text and not (re.fullmatch(pattern, text) and 0 < float(text) <= largest):
        raise InputError(
            f"In {chain!r}, {name} cannot take {text!r}. Try {name}:{kind.default or 5}."
        )
    return kind.estimator(**kind.options(float(text) if text else kind.default))
