"""How far an unmixing can be trusted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space

from imgphyto.records.kernels import fast_kernel, kernel
from imgphyto.records.spectra import Floats

# With fewer bands, noise cannot be told from a missing endmember by its roughness.
_FEWEST_FOR_NOISE = 20


class FitQuality(NamedTuple):
    """Each measure is a share of the spectrum's length.

    `residual` is all that the fit leaves, and `misfit` is the part of that which is not white
    noise. `uncertainty` is the largest standard error of what one endmember or group contributes.
    """

    residual: Floats
    misfit: Floats
    uncertainty: Floats
    is_flat: NDArray[np.bool_]


def fit_quality(
    spectra: Floats, endmembers: Floats, amounts: Floats, membership: Floats | None, constraint: str
) -> FitQuality:
    """`membership` has a column for each group. Without one, there is no `uncertainty`."""
    arrays = map(np.ascontiguousarray, (spectra, endmembers, amounts))
    counts, signal, left, roughness, change = _sums(*arrays)
    with np.errstate(divide="ignore", invalid="ignore"):
        # White noise puts twice its own energy into the differences of neighbouring bands.
        noise = np.where(counts >= _FEWEST_FOR_NOISE, roughness / 2 * (1 + 2 / np.sqrt(counts)), 0)
        misfit = np.sqrt(np.maximum(left - noise, 0) / signal)
        spare = np.where(counts > len(endmembers), counts - len(endmembers), np.nan)
        gain = np.nan if membership is None else _noise_gain(endmembers, membership, constraint)
        uncertainty = gain * np.sqrt(left / spare / signal)
        return FitQuality(np.sqrt(left / signal), misfit, uncertainty, (change == 0) & (counts > 1))


def _noise_gain(endmembers: Floats, membership: Floats, constraint: str) -> float:
    """The largest standard error that noise of 1 gives a group's signal, bounds aside."""
    lengths = np.linalg.norm(endmembers, axis=1)
    units = endmembers / lengths[:, None]
    free = null_space([1 / lengths]) if constraint in ("sum-to-one", "full") else np.eye(len(units))
    response = np.linalg.pinv(free.T @ units) @ free.T @ membership
    return float(np.linalg.norm(response, axis=0).max())


@kernel
def _sums(spectra: Floats, endmembers: Floats, amounts: Floats) -> Floats:
    """Sum over each spectrum's readings, without holding the batch's residuals.

    The rows: readings, x^2, r^2, squared steps of r, and absolute steps of x.
    """
    sums, rest = np.empty((5, len(spectra))), np.empty(spectra.shape[1])
    for row in range(len(spectra)):
        values, gaps = spectra[row], 0
        for band in range(len(rest)):
            rest[band] = values[band]
            gaps += np.isnan(values[band])
        for member in range(len(endmembers)):
            amount = amounts[row, member]
            if amount != 0:
                for band in range(len(rest)):
                    rest[band] -= amount * endmembers[member, band]
        if np.isnan(amounts[row, 0]):
            sums[:, row] = np.nan
        elif gaps:
            known = np.flatnonzero(~np.isnan(values))
            _add_up(values[known], rest[known], sums, row)
        else:
            _add_up(values, rest, sums, row)
    return sums


@fast_kernel
def _add_up(values: Floats, rest: Floats, sums: Floats, row: int) -> None:
    signal = left = roughness = change = 0.0
    for band in range(len(values)):
        signal += values[band] ** 2
        left += rest[band] ** 2
    for band in range(len(values) - 1):
        roughness += (rest[band + 1] - rest[band]) ** 2
        change += abs(values[band + 1] - values[band])
    for place, total in enumerate((float(len(values)), signal, left, roughness, change)):
        sums[place, row] = total
