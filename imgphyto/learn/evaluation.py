"""The one evaluation: a confusion matrix and the rates that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Evaluation:
    """`confusion[i, j]` counts the items of class i that were labelled j."""

    classes: list[str]
    confusion: NDArray[np.int64]

    @classmethod
    def from_labels(cls, true: ArrayLike, predicted: ArrayLike) -> "Evaluation":
        both = np.stack([np.asarray(true).astype(str), np.asarray(predicted).astype(str)])
        classes, codes = np.unique(both, return_inverse=True)
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(confusion, tuple(codes.reshape(both.shape)), 1)
        return cls(classes.tolist(), confusion)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def kappa(self) -> float:
        """Cohen's kappa. It is NaN when there is one class, since chance then explains all."""
        chance = self.confusion.sum(0) @ self.confusion.sum(1) / self.confusion.sum() ** 2
        return float((self.accuracy - chance) / (1 - chance)) if chance < 1 else np.nan

    @property
    def macro_f1(self) -> float:
        """The mean F1 over the classes that have items."""
        rates = self.per_class
        return float(rates["f1"][rates["count"] > 0].mean())

    @property
    def per_class(self) -> pd.DataFrame:
        """A row of rates for each class. A rate with no items behind it is NaN."""
        hits = pd.Series(self.confusion.diagonal())
        true, labelled = self.confusion.sum(1), self.confusion.sum(0)
        return pd.DataFrame(
            {
                "class": self.classes,
                "count": true,
                "recall": hits / true,
                "precision": hits / labelled,
                "f1": 2 * hits / (true + labelled),
                "false_positive_rate": (labelled - hits) / (true.sum() - true),
            }
        )

    def commonest_confusions(self, most: int = 10) -> pd.DataFrame:
        true, predicted = np.nonzero(self.confusion * ~np.eye(len(self.classes), dtype=bool))
        names = np.array(self.classes)
        pairs = pd.DataFrame(
            {
                "true": names[true],
                "predicted": names[predicted],
                "count": self.confusion[true, predicted],
            }
        )
        return pairs.sort_values("count", ascending=False, kind="stable").head(most)

    def to_dict(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "macro_f1": self.macro_f1,
            "kappa": self.kappa,
            "count": int(self.confusion.sum()),
            "per_class": self.per_class.to_dict("records"),
            "confusions": self.commonest_confusions().to_dict("records"),
            "classes": self.classes,
            "confusion_matrix": self.confusion.tolist(),
        }
