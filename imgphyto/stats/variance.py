"""`stats anova`: ANOVA, MANOVA and pairwise correlations."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betainc

from imgphyto.io.tables import Table
from imgphyto.records.errors import InputError
from imgphyto.report.results import Report
from imgphyto.stats.angles import Angles, Floats
from imgphyto.stats.joining import Joined, Tables, read_joined, several
from imgphyto.stats.observations import (
    group_codes,
    grouping_columns,
    refuse_both_sides,
    response_variables,
)
from imgphyto.stats.results import AnovaResult, check_outputs, skipped_rows, write_tables
from imgphyto.stats.selection import Names, select_columns
from imgphyto.stats.term_tests import Terms, f_test, hypotheses, multivariate_test
from imgphyto.stats.variables import (
    Variable,
    category,
    gap_flags,
    holds_words,
    predictor,
    stated_angles,
)

MAX_RESPONSES = 2000
_ANOVA = ["response", "term", "df", "df_residual", "sum_of_squares", "f", "p", "partial_eta2"]
_MANOVA = ["term", "pillai", "wilks", "df", "df_residual", "f", "p"]


def anova(
    table: Table,
    x: Names,
    y: Names,
    *,
    covariates: Names = (),
    group: Names = (),
    interactions: bool = False,
    angles: Angles | None = None,
    join: Tables = (),
    on: Names = "sample",
    output: str | Path | None = None,
    report: Report = True,
) -> AnovaResult:
    """Test whether the factors `x` affect each response in `y`, and all of them together.

    Each value of a factor is a level; `covariates` enter as slopes. Rows that share a `group` are
    repeated measures of one thing. The other arguments are those of `pls`.
    """
    inputs = [table, *several(join)]
    page = check_outputs(AnovaResult, output, report, inputs)
    data = read_joined(table, join, on=on, text=group or (), angles=angles)
    angles = stated_angles(data.table, angles, data.source)
    factors, slopes = (select_columns(data.table, c, source=data.source) for c in (x, covariates))
    if not factors + slopes:
        raise InputError("Name at least one factor with --x.")
    grouping = [name for name in grouping_columns(data, group or ()) if name not in factors]
    responses = response_variables(data, y, angles, besides=[*factors, *slopes, *grouping])
    if len(responses) > MAX_RESPONSES:
        raise InputError(f"ANOVA takes up to {MAX_RESPONSES:,} responses, not {len(responses):,}.")
    refuse_both_sides(factors + slopes, [variable.name for variable in responses])
    causes = [_factor(data, name, angles) for name in factors if name not in slopes]
    causes += [predictor(data.table, name, angles, source=data.source) for name in slopes]
    coded = {v: v.encode(data.table, data.source) for v in [*causes, *responses]}
    groups = group_codes(data.table, grouping)
    placed = (gap_flags(causes, [coded[cause] for cause in causes]) == "") & (groups >= 0)
    if not placed.any():
        raise InputError(f"{data.source} has no row with all of {', '.join(factors + slopes)}.")
    gaps = gap_flags(list(coded), list(coded.values()))
    gaps[groups < 0] = f"no value for {' or '.join(grouping)}"

    for cause in causes if grouping else []:
        _refuse_stray_levels(data, cause, grouping)
    terms = _terms({cause: coded[cause] for cause in causes}, interactions)
    terms = {term: block[placed] for term, block in terms.items()}
    measures = pd.DataFrame({v.name: block[placed, 0] for v, block in coded.items() if _plain(v)})
    outcomes = measures[[variable.name for variable in responses]]
    result = AnovaResult(
        anova=_each_response(terms, outcomes, groups[placed], data),
        manova=_all_responses(terms, outcomes, groups[placed], data),
        correlations=_correlations(measures.groupby(groups[placed]).mean()),
        notes=list(dict.fromkeys(data.notes)),
        skipped=skipped_rows(gaps, data.source),
    )
    if output is not None:
        settings: dict = {"x": x, "y": y, "covariates": covariates, "group": grouping, "on": on}
        settings |= {"interactions": interactions, "angles": angles}
        write_tables(result, Path(output), inputs, settings)
    if page:
        from imgphyto.stats.pages import write_anova_page

        write_anova_page(page, result)
    return result


def _plain(variable: Variable) -> bool:
    return variable.labels == [variable.name]


def _factor(data: Joined, name: str, angles: Angles) -> Variable:
    column = data.table[name]
    if not holds_words(column) and 2 * column.nunique() > column.count():
        data.notes.append(f"{name} enters as a slope, because its values seldom repeat.")
        return predictor(data.table, name, angles, source=data.source)
    return category(data.table, name, source=data.source)


def _refuse_stray_levels(data: Joined, cause: Variable, grouping: list[str]) -> None:
    """One mistyped treatment would have the factor tested on that single group."""
    counts = data.table.groupby(grouping)[cause.name].agg(["count", "nunique"])
    mixed = counts.index[counts["nunique"] > 1]
    if 0 < 4 * len(mixed) < (counts["count"] > 1).sum():
        raise InputError(
            f"{data.source}: {cause.name} changes within {' and '.join(grouping)} {mixed[0]}, "
            "but stays the same within most others. Correct those rows, or leave them out."
        )


def _terms(causes: dict[Variable, Floats], interactions: bool) -> Terms:
    terms: Terms = {(variable.name,): block for variable, block in causes.items()}
    for (a, first), (b, second) in combinations(list(terms.items()) if interactions else [], 2):
        terms[a + b] = (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
    return terms


def _whole_rows(terms: Terms, y: pd.DataFrame, groups: np.ndarray) -> tuple:
    whole = y.notna().all(axis=1).to_numpy()
    return {term: block[whole] for term, block in terms.items()}, y.to_numpy()[whole], groups[whole]


def _each_response(terms: Terms, y: pd.DataFrame, groups: np.ndarray, data: Joined) -> pd.DataFrame:
    rows = []
    for name in y:
        if y[name].nunique() < 2:
            raise InputError(f"{data.source}, column {name!r}, is constant or empty. Leave it out.")
        for test in hypotheses(*_whole_rows(terms, y[[name]], groups)):
            row = {"response": name, "term": test.term, "df": test.df}
            row["df_residual"] = test.df_residual
            if not test.df:
                data.notes.append(f"{test.term} is constant, or follows from the other factors.")
            elif not test.df_residual:
                data.notes.append(f"{test.term} cannot be tested: it has no replicates.")
            else:
                row |= f_test(test)
            rows.append(row)
    return pd.DataFrame(rows, columns=_ANOVA)


def _all_responses(terms: Terms, y: pd.DataFrame, groups: np.ndarray, data: Joined) -> pd.DataFrame:
    rows = []
    if y.shape[1] > 1:
        is_possible = len(y.dropna()) > y.shape[1]
        standard = (y - y.mean()) / y.std()
        for test in hypotheses(*_whole_rows(terms, standard, groups)) if is_possible else []:
            if np.linalg.matrix_rank(test.residuals, tol=1e-6) < y.shape[1]:
                is_possible = False
            elif test.df:
                rows.append({"term": test.term, **multivariate_test(test)})
        if not is_possible:
            data.notes.append(
                "MANOVA needs more replicates than responses, none of which follows from the "
                "others. Terms for which that fails are left out of it."
            )
    return pd.DataFrame(rows, columns=_MANOVA)


def _correlations(measures: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r of each pair over the rows that have both, with Holm's correction."""
    first, second = np.triu_indices(measures.shape[1], 1)
    known = measures.notna().to_numpy(float)
    n = (known.T @ known)[first, second].astype(int)
    r = measures.corr(min_periods=3).to_numpy()[first, second]
    p = betainc(n / 2 - 1, 0.5, np.clip(1 - r**2, 0, 1))
    names = measures.columns
    return pd.DataFrame(
        {"first": names[first], "second": names[second], "n": n, "r": r, "p": p, "p_holm": _holm(p)}
    )


def _holm(p: NDArray[np.float64]) -> NDArray[np.float64]:
    """statsmodels' version runs the garbage collector, which takes longer than all the tests."""
    order, adjusted = np.argsort(p)[: np.isfinite(p).sum()], np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
