"""Feature families turned into one short vector, on which a kernel can work."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imgphyto.learn.pieces import in_pieces
from imgphyto.learn.quantile_scaling import QuantileScaling

Floats = NDArray[np.floating]

_ROWS_AT_ONCE = 4000


@dataclass(frozen=True)
class Projection:
    """One family's `columns`: scaled by rank if `scaling` is given, centred, and put on `axes`."""

    columns: NDArray[np.intp]
    scaling: QuantileScaling | None
    mean: Floats | None = None
    axes: Floats | None = None

    @classmethod
    def fit(
        cls, values: Floats, columns: NDArray[np.intp], *, by_rank: bool, components: int
    ) -> "Projection":
        """Keep the leading principal components, with a total variance of 1."""
        scaling = QuantileScaling.fit(values[:, columns]) if by_rank else None
        scaled = cls(columns, scaling).apply(values)
        mean = scaled.mean(0)
        scaled -= mean
        variances, axes = np.linalg.eigh((scaled.T @ scaled).astype(float) / len(scaled))
        kept = min(components, len(scaled))
        spread = np.sqrt(max(variances[-kept:].sum(), 1e-12))
        return cls(columns, scaling, mean, (axes[:, -kept:] / spread).astype(np.float32))

    def scaled(self, factor: float) -> "Projection":
        return self if self.axes is None else replace(self, axes=self.axes * factor)

    def apply(self, values: Floats) -> NDArray[np.float32]:
        own = values.take(self.columns, axis=1)
        scaled = self.scaling.apply(own) if self.scaling else own.astype(np.float32)
        if self.axes is None or self.mean is None:
            return scaled
        return ((scaled - self.mean) @ self.axes).astype(np.float32, copy=False)


def project(projections: list[Projection], values: Floats) -> NDArray[np.float32]:
    pieces = in_pieces(values, _ROWS_AT_ONCE)
    return np.block([[projection.apply(piece) for projection in projections] for piece in pieces])
