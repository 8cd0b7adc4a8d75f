"""Cross-validation splits that keep each group on one side."""

import warnings

import numpy as np
from numpy.typing import ArrayLike, NDArray

from imgphyto.records.errors import InputError

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


def grouped_folds(
    labels: ArrayLike, groups: ArrayLike | None = None, *, folds: int = 10, seed: int = 0
) -> list[Fold]:
    """Return (train, test) indices with classes spread as evenly as whole groups allow.

    Every item is tested once. There are fewer folds when the groups or items are too few.
    """
    # It takes most of a second to load, and many who import this module only apply a model.
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

    classes = np.unique(np.asarray(labels), return_inverse=True)[1]
    members = np.arange(len(classes)) if groups is None else np.asarray(groups)
    members = np.unique(members, return_inverse=True)[1]
    group_count = int(members.max(initial=-1)) + 1
    if group_count < 2:
        raise InputError("Cross-validation needs at least two groups, and the data has one.")
    folds = min(folds, group_count)
    with warnings.catch_warnings():
        # A class with fewer items than folds is ordinary here.
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        if folds == group_count or np.bincount(classes).max() < folds:
            splits = GroupKFold(folds).split(classes, groups=members)
        elif group_count == len(classes):
            splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(classes, classes)
        else:
            splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
            splits = splitter.split(classes, classes, members)
        return [(train, test) for train, test in splits if len(test) and len(train)]
