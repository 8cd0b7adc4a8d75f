"""What the steps of a chain share."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from imgphyto.records.spectra import Floats


class Step(TransformerMixin, BaseEstimator):
    """A transformer of whole batches: a row for each spectrum, a column for each band."""

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        self._learn(validate_data(self, X, dtype=np.float64, order="C"))
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._apply(validate_data(self, X, reset=False, dtype=np.float64, order="C"))

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Floats:
        # Checking a batch costs as much as most steps do, so it is checked once.
        spectra = validate_data(self, X, dtype=np.float64, order="C")
        self._learn(spectra)
        return self._apply(spectra)

    @property
    def learns(self) -> bool:
        """Whether what it makes of a spectrum depends on the spectra that it was fitted to."""
        return type(self)._learn is not Step._learn

    def _learn(self, spectra: Floats) -> None:
        """Most steps treat each spectrum alone, and have nothing to learn."""

    def _apply(self, spectra: Floats) -> Floats:
        raise NotImplementedError
