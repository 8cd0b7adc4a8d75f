"""Spectra turned into features: derivatives, standard scores and principal components."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from imgphyto.records.kernels import fast_kernel
from imgphyto.records.spectra import Floats, scan_slices
from imgphyto.spectral.step import Step


class Derivative(Step):
    """Finite differences across `separation` bands, per nm if the `wavelengths` are given.

    Each `order` shortens every scan by the separation, though never to less than one value.
    """

    def __init__(
        self,
        separation: int = 5,
        order: int = 1,
        *,
        wavelengths: ArrayLike | None = None,
        scan_starts: tuple[int, ...] = (),
    ) -> None:
        self.separation = separation
        self.order = order
        self.wavelengths = wavelengths
        self.scan_starts = scan_starts

    def _apply(self, spectra: Floats) -> Floats:
        if self.separation < 1:
            raise ValueError(f"The separation must be at least one band, not {self.separation}.")
        given = self.wavelengths
        grid = np.asarray(range(spectra.shape[1]) if given is None else given, dtype=float)
        scans = scan_slices(self.scan_starts, spectra.shape[1])
        slopes = [self._differentiate(spectra[:, scan], grid[scan]) for scan in scans]
        return slopes[0] if len(slopes) == 1 else np.hstack(slopes)

    def _differentiate(self, values: Floats, grid: Floats) -> Floats:
        for _ in range(self.order):
            step = min(self.separation, len(grid) - 1)
            if not step:
                return np.zeros_like(values)
            slopes = np.empty((len(values), len(grid) - step))
            values = _slopes(np.ascontiguousarray(values), 1 / (grid[step:] - grid[:-step]), slopes)
            grid = (grid[step:] + grid[:-step]) / 2
        return values


class BandScaler(Step):
    """Each band's standard score, so that a weak band counts as much as a strong one."""

    def _learn(self, spectra: Floats) -> None:
        self.mean_, deviations = spectra.mean(axis=0), spectra.std(axis=0)
        self.scale_ = np.where(deviations > 1e-9 * deviations.max(), deviations, np.inf)

    def _apply(self, spectra: Floats) -> Floats:
        return (spectra - self.mean_) / self.scale_


class PrincipalComponents(Step):
    """Scores on up to `count` components, each divided by its deviation to the power `whiten`.

    scikit-learn's PCA cannot whiten by half, which lifts the minor components but not the noise.
    """

    def __init__(self, count: int = 3, whiten: float = 0.0) -> None:
        self.count = count
        self.whiten = whiten

    def _learn(self, spectra: Floats) -> None:
        self.mean_ = spectra.mean(axis=0)
        centred = spectra - self.mean_
        is_tall = len(centred) >= centred.shape[1]
        products = centred.T @ centred if is_tall else centred @ centred.T
        first = max(len(products) - self.count, 0)
        squares, vectors = eigh(products, subset_by_index=(first, len(products) - 1))
        # Components beyond the data's rank are rounding error.
        kept = np.arange(max(1, (squares > 1e-12 * squares[-1]).sum()))
        squares, vectors = np.fmax(squares[::-1][kept], 1e-300), vectors[:, ::-1][:, kept]
        loadings = vectors.T if is_tall else vectors.T @ centred / np.sqrt(squares)[:, None]
        signs = np.sign(loadings[kept, np.abs(loadings).argmax(axis=1)])
        self.components_ = loadings * signs[:, None]
        self.variance_ = squares / max(len(spectra) - 1, 1)
        self.explained_ = squares / (np.trace(products) or 1)

    def _apply(self, spectra: Floats) -> Floats:
        return (spectra - self.mean_) @ self.components_.T / self.variance_ ** (self.whiten / 2)


@fast_kernel
def _slopes(values: Floats, per_nm: Floats, slopes: Floats) -> Floats:
    """Subtract and scale in one pass over the batch, where NumPy takes two."""
    for row in range(len(values)):
        ahead = values[row, values.shape[1] - len(per_nm) :]
        for band in range(len(per_nm)):
            slopes[row, band] = (ahead[band] - values[row, band]) * per_nm[band]
    return slopes
