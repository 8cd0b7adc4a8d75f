"""Groups of classes, such as a genus or all that is living, and the limits of their sums."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imgphyto.io.class_map import DIATOM, PROTIST, ClassMap
from imgphyto.io.metadata import yes_or_no
from imgphyto.io.tables import column_key
from imgphyto.learn.quantification.limits import Counts, Limits
from imgphyto.plankton.counting.kinds import UNKNOWN
from imgphyto.records.arrays import Floats
from imgphyto.records.errors import InputError, some_of

RANK, CLASS_RANK, LIVING, KIND = "rank", "class", "living", "kind"


class ClassGroup(NamedTuple):
    """The masks are over all classes. Only the upper limit counts those that `may_belong`."""

    name: str
    rank: str
    members: NDArray[np.bool_]
    may_belong: NDArray[np.bool_]


def check_ranks(ranks: Sequence[str], class_map: ClassMap) -> list[str]:
    """Return each rank once, before any counting, or refuse one that the class map lacks."""
    ranks = list({column_key(rank): rank for rank in ranks}.values())
    for rank in ranks:
        if column_key(rank) not in (LIVING, KIND) and not class_map.other(rank):
            filled = [key for key, values in (class_map.columns or {}).items() if values]
            known = [LIVING, KIND, *["scientific_name"] * bool(class_map.scientific_names), *filled]
            raise InputError(
                f"The class map has no column {rank!r} to group classes by, or it is empty. "
                f"Choose from {', '.join(known)}."
            )
    return ranks


def class_groups(
    ranks: Sequence[str], names: Sequence[str], class_map: ClassMap, kinds: Mapping[str, str]
) -> tuple[list[ClassGroup], list[str]]:
    """The groups of the classes `names` in each rank, and notes on what is in none."""
    groups, notes = [], []
    nothing = np.zeros(len(names), bool)
    for rank in ranks:
        key, kind = column_key(rank), pd.Series(names).map(kinds)
        values = kind.mask(kind == UNKNOWN)
        if key == LIVING:
            values = kind.isin([DIATOM, PROTIST])
        elif key != KIND:
            values = pd.Series(names).map(class_map.other(rank).get)
        try:
            name = f"{LIVING if key == LIVING else rank} (all)"
            found = {name: yes_or_no(values, rank).to_numpy(bool)}
        except InputError:
            keys = values.map(column_key, na_action="ignore")
            spelt = values.groupby(keys).first()
            found = {f"{text} ({rank})": (keys == k).to_numpy() for k, text in spelt.items()}
            if outside := sorted(np.array(names)[1:][values.isna()[1:]]):
                notes.append(f"These classes have no {rank}, and are in none: {some_of(outside)}.")
        if not any(members.any() for members in found.values()):
            notes.append(f"No class is in the group {rank}, so it has no row.")
        doubtful = (kind == UNKNOWN).to_numpy() if key == LIVING else nothing
        groups += [ClassGroup(name, rank, m, doubtful) for name, m in found.items() if m.any()]
    if taken := {group.name for group in groups}.intersection(names):
        raise InputError(f"{min(taken)} is the name of both a class and a group. Rename the class.")
    return groups, notes


def is_of_a_class(table: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the rows of a table of abundances that are not sums of others."""
    # A column of that name that comes before `class` is the user's own, in a table of 0.2.0.
    ours = table.loc[:, "class":]
    return (ours[RANK] == CLASS_RANK).to_numpy() if RANK in ours else np.ones(len(table), bool)


class Amount(NamedTuple):
    """What each class's images carry, as arrays of samples and classes.

    A mean is NaN if no image of the class was measured. `is_known` is False where the class has no
    such amount at all. An image that is taken for another class keeps its size, but not its cells:
    for those, `worth` has each class's usual number.
    """

    mean: Floats
    square: Floats
    is_known: NDArray[np.bool_]
    worth: Floats | None = None


def group_limits(
    found: Counts, groups: Sequence[ClassGroup], amount: Amount | None, of_classes: Limits
) -> Limits:
    """The groups' counts, or their sums of an `amount`, with a column for each group."""
    worth, mean, square = np.ones(found.counts.shape[-1]), np.ones(1), np.ones(1)
    if amount:
        is_cells, is_unseen = amount.worth is not None, np.isnan(amount.mean)
        worth = worth if amount.worth is None else np.nan_to_num(amount.worth, nan=1)
        # Where a sample's cells are unknown, an image has its class's usual number, or else one.
        mean = np.nan_to_num(amount.mean / worth, nan=float(is_cells))
        square = np.nan_to_num(amount.square / worth**2, nan=float(is_cells))

    columns = []
    for group in groups:
        if (group.members | group.may_belong).sum() == 1:
            columns.append(tuple(side[:, group.members.argmax()] for side in of_classes))
            continue
        value, low, high = found.total(group.members * worth, mean, square)
        if group.may_belong.any():
            widest = found.total((group.members | group.may_belong) * worth, mean, square)
            high = np.maximum(high, widest.high)
        if amount:
            # A class that the run never saw has no size. The others' stand in, but not for cells.
            unseen = is_unseen[:, group.members]
            high = np.where(unseen.any(1) if is_cells else unseen.all(1), np.nan, high)
            is_known = amount.is_known[..., group.members].all(-1)
            value, low, high = (np.where(is_known, side, np.nan) for side in (value, low, high))
        columns.append((value, low, high))
    return Limits(*np.moveaxis(np.array(columns), 0, -1))
