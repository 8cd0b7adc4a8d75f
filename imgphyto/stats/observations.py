"""The rows and columns of a table that a regression can use."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imgphyto.io.tables import find_column
from imgphyto.records.errors import InputError
from imgphyto.stats.angles import Angles, Floats
from imgphyto.stats.joining import Joined
from imgphyto.stats.selection import Names, select_columns, split_names
from imgphyto.stats.variables import (
    Variable,
    fills_circle,
    gap_flags,
    measurement,
    predictor,
    stated_angles,
)

_FEWEST_ROWS = 4
_NAMES_LISTED = 8
_SPECTRUM_BANDS = 50


class Observations(NamedTuple):
    """`x`, `y` and `groups` cover the whole rows only; `gaps` says what each row lacks."""

    predictors: list[Variable]
    responses: list[Variable]
    x: Floats
    y: Floats
    groups: NDArray[np.intp]
    gaps: np.ndarray


def observe(data: Joined, x: Names, y: Names, group: Names, angles: Angles | None) -> Observations:
    """Code the named columns, leaving out rows with gaps and columns that say nothing."""
    table, source = data.table, data.source
    angles = stated_angles(table, angles, source)
    grouping = grouping_columns(data, group)
    responses = response_variables(data, y, angles, besides=grouping)
    outcomes = [variable.name for variable in responses]
    names = select_columns(table, x, source=source, besides=[*outcomes, *grouping, *data.keys])
    if not names:
        raise InputError("Name at least one predictor with --x.")
    refuse_both_sides(names, outcomes)
    y_blocks = [variable.encode(table, source) for variable in responses]
    answered = gap_flags(responses, y_blocks) == ""
    predictors = [predictor(table, name, angles, source=source) for name in names]
    coded = {variable: variable.encode(table, source) for variable in predictors}
    sparse = [v for v in coded if 2 * np.isnan(coded[v][answered, 0]).sum() > answered.sum()]
    _leave_out(sparse, "empty in most rows", coded, data)
    _leave_out(_patchy_bands(coded, answered), "having gaps", coded, data)
    groups = group_codes(table, grouping)
    gaps = gap_flags([*responses, *coded], [*y_blocks, *coded.values()])
    gaps[groups < 0] = f"no value for {' or '.join(grouping)}"
    whole = gaps == ""
    if whole.sum() < _FEWEST_ROWS:
        cause = f"; most others have {pd.Series(gaps[~whole]).mode()[0]}" if any(gaps) else ""
        raise InputError(f"{source} has {whole.sum()} whole rows, and PLS needs 4{cause}.")
    _leave_out([v for v in coded if not np.ptp(coded[v][whole], 0).any()], "constant", coded, data)
    varying = dict(zip(responses, y_blocks, strict=True))
    _leave_out([v for v in varying if not np.ptp(varying[v][whole])], "constant", varying, data)
    x_values, y_values = (np.hstack(list(side.values()))[whole] for side in (coded, varying))
    return Observations(list(coded), list(varying), x_values, y_values, groups[whole], gaps)


def response_variables(
    data: Joined, y: Names, angles: Angles, besides: list[str]
) -> list[Variable]:
    names = select_columns(data.table, y, source=data.source, besides=[*besides, *data.keys])
    if not names:
        raise InputError("Name at least one response with --y.")
    responses = [measurement(data.table, name, angles, source=data.source) for name in names]
    for variable in responses:
        if fills_circle(variable, data.table, data.source):
            raise InputError(
                f"{data.source}, column {variable.name!r}, goes all round the circle, so it has no "
                "more and less. Use its sine and cosine as responses, or one colour at a time."
            )
    return responses


def refuse_both_sides(causes: list[str], outcomes: list[str]) -> None:
    if both := [name for name in causes if name in outcomes]:
        raise InputError(f"{both[0]!r} is in both --x and --y. Leave it out of one.")


def grouping_columns(data: Joined, group: Names) -> list[str]:
    """Return the columns that tell which rows repeat one thing: as named, or as the table shows."""
    if names := split_names(group):
        return [find_column(data.table, name, source=data.source) for name in names]
    subject = find_column(data.table, "subject", source=data.source, required=False)
    for columns in ([subject] if subject else [], data.keys):
        codes = group_codes(data.table, columns)
        if codes.min() >= 0 and 2 < codes.max() + 1 < len(codes):
            data.notes.append(f"Rows with the same {' and '.join(columns)} are repeated measures.")
            return columns
    return []


def group_codes(table: pd.DataFrame, columns: list[str]) -> NDArray[np.intp]:
    """Number the groups, with -1 for a row that names none."""
    if not columns:
        return np.arange(len(table))
    return table.groupby(columns).ngroup().fillna(-1).to_numpy(np.intp)


def _patchy_bands(coded: dict[Variable, Floats], answered: np.ndarray) -> list[Variable]:
    """Find the bands of a spectrum that have gaps, if they are a smaller loss than their rows."""
    if len(coded) < _SPECTRUM_BANDS or not answered.any():
        return []
    lacking = np.isnan([block[answered, 0] for block in coded.values()])
    patchy = np.count_nonzero(lacking, axis=1) > 0
    if patchy.mean() >= lacking.any(axis=0).mean():
        return []
    return list(compress(coded, patchy))


def _leave_out(
    useless: list[Variable], reason: str, coded: dict[Variable, Floats], data: Joined
) -> None:
    if not useless:
        return
    names = ", ".join(variable.name for variable in useless[:_NAMES_LISTED])
    if len(useless) > _NAMES_LISTED:
        names += f" and {len(useless) - _NAMES_LISTED:,} more"
    if len(useless) == len(coded):
        raise InputError(f"{data.source} has nothing left to fit without {names} ({reason}).")
    data.notes.append(f"Left out as {reason}: {names}.")
    for variable in useless:
        del coded[variable]
