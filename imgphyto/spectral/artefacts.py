"""What the water and the instrument add to a spectrum: a blank, scatter and saturation."""

from dataclasses import replace

import numpy as np

from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Floats, Spectra
from imgphyto.spectral.resampling import fill_gaps, resample

# The O-H stretch of water, 3400 per cm.
RAMAN_SHIFT_PER_NM = 3400e-7
_PLATEAU_BANDS = 3
# The few bands of a filter instrument are not neighbours, and may be equal by chance.
_FEWEST_BANDS = 15


def subtract_blank(spectra: Spectra, blank: Spectra) -> Spectra:
    """Subtract the mean of the blanks. Bands that they do not cover become gaps."""
    readings = np.ma.masked_invalid(resample(blank, spectra.bands).values)
    return replace(spectra, values=spectra.values - readings.mean(axis=0).filled(np.nan))


def remove_scatter(
    spectra: Spectra, *, rayleigh_nm: float = 15, raman_nm: float = 10, interpolate: bool = True
) -> Spectra:
    """Cut out Rayleigh and Raman scatter of the first and second order, to these half-widths.

    Emission short of the excitation is set to zero, as nothing fluoresces there. The cuts are
    bridged along each scan, or left as gaps.
    """
    bands = spectra.bands
    if not bands.has_both:
        raise InputError(
            f"{spectra.source} does not state both excitation and emission, so its scatter cannot "
            "be placed. Name its bands as `490/680`."
        )
    raman = 1 / (1 / bands.excitation - RAMAN_SHIFT_PER_NM)
    scatter = np.zeros(len(bands), bool)
    for order in (1, 2):
        scatter |= np.abs(bands.emission - order * bands.excitation) <= rayleigh_nm
        scatter |= np.abs(bands.emission - order * raman) <= raman_nm
    values = np.where(bands.emission < bands.excitation, 0, spectra.values)
    values[:, scatter & (bands.emission >= bands.excitation)] = np.nan
    cut = replace(spectra, values=values)
    if not interpolate:
        return cut
    bridged = np.where(scatter, fill_gaps(cut).values, values)
    for scan in bands.scans:
        # A scan that begins inside a cut lacks those zeros, but its bridge must rise from them too.
        shift, clear = (bands.emission - bands.excitation)[scan], np.argmin(scatter[scan])
        if 0 <= shift[0] < shift[clear]:
            bridged[:, scan][:, :clear] *= shift[:clear] / shift[clear]
    return replace(spectra, values=bridged)


def mask_saturation(spectra: Spectra, level: float | None = None) -> Spectra:
    """Turn readings at or above `level` into gaps.

    With no level, look for the detector's ceiling: the highest reading of all, if it is flat
    across three neighbouring bands and is reached by a slope too steep for rounding to explain.
    """
    level = _ceiling(spectra.values) if level is None else level
    if level == np.inf or not (saturated := spectra.values >= level).any():
        return spectra
    return replace(spectra, values=np.where(saturated, np.nan, spectra.values))


def _ceiling(values: Floats) -> float:
    if values.shape[1] < _FEWEST_BANDS:
        return np.inf
    # One short row at a time is slow to reduce, so the highest reading is sought in blocks.
    blocks = [values[start : start + 256] for start in range(0, len(values), 256)]
    peaks = np.array([np.fmax.reduce(block, axis=None) for block in blocks])
    if not (top := np.fmax.reduce(peaks)) > 0:
        return np.inf
    tallest = (block for block, peak in zip(blocks, peaks, strict=True) if peak == top)
    rows = np.concatenate([block[(block == top).any(axis=1)] for block in tallest])
    windows = np.lib.stride_tricks.sliding_window_view(rows, _PLATEAU_BANDS + 1, axis=1)
    for window in (windows, windows[..., ::-1]):
        shoulders = window[(window[..., 1:] == top).all(axis=2), 0]
        if ((shoulders > 0.2 * top) & (shoulders < 0.995 * top)).any():
            return float(top)
    return np.inf
