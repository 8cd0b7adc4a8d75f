"""Which chains each recipe tries."""

import re
from collections.abc import Sequence

import numpy as np

from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Bands

PAPER = "gaussian:1.56,snv,pca:3,knn:1"
# Smoothing and derivatives need scans of at least this many bands.
_CONTINUOUS_BANDS = 15
# Picking one of several chains that tie is picking noise, so `fast` lets this many vote.
_MOST_VOTERS = 8


def candidate_chains(recipe: str, chains: Sequence[str], bands: Bands) -> tuple[list[str], int]:
    """Return the chains to compare, the user's or else the recipe's, and how many may be kept."""
    if recipe not in ("fast", "paper"):
        raise InputError(f"The recipe for spectra is fast or paper, not {recipe!r}.")
    if chains:
        written = [chains] if isinstance(chains, str) else chains
        return list(dict.fromkeys(re.sub(r"\s", "", chain).lower() for chain in written)), 1
    return ([PAPER], 1) if recipe == "paper" else (_fast_chains(bands), _MOST_VOTERS)


def _fast_chains(bands: Bands) -> list[str]:
    """A few ways to describe a spectrum, each with a local and a global classifier."""
    longest = max(bands.scans, key=lambda scan: scan.stop - scan.start)
    wavelengths = bands.along[longest]
    features = ["unit,scale", "unit,whiten", "snv", "snv,whiten", "scale", "whiten"]
    if len(wavelengths) >= _CONTINUOUS_BANDS:
        step_nm = np.median(np.diff(wavelengths))
        smooth = f"gaussian:{np.clip(2 / step_nm, 0.5, 100):.3g}"
        slope = f"derivative:{np.clip(round(12 / step_nm), 2, min(len(wavelengths) // 4, 1000))}"
        shapes = ["snv,whiten", f"{slope},snv", f"{slope},snv,scale", f"snv,{slope}"]
        shapes += [f"snv,{slope},whiten", "snv,scale", "whiten", f"{slope},scale"]
        features = [f"{smooth},{shape}" for shape in shapes]
    ends = ["svm:100", "svm:10", "knn:5"]
    return [*(f"{start},{end}" for start in features for end in ends), PAPER]
