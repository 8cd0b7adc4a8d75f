"""Classification by the nearest training vectors."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data


class NearestNeighbours(ClassifierMixin, BaseEstimator):
    """A vote of the `count` nearest vectors, weighted by 1 / distance.

    It holds only arrays, so it fits in a model file, which scikit-learn's search trees do not.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.vectors_, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, self.codes_ = np.unique(labels, return_inverse=True)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        vectors = validate_data(self, X, reset=False, dtype=np.float64)
        search = KNeighborsClassifier(min(self.count, len(self.vectors_)), weights="distance")
        return search.fit(self.vectors_, self.codes_).predict_proba(vectors)

    def predict(self, X: ArrayLike) -> NDArray:
        strongest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[strongest]
