"""`stats pls`: regress any columns of a table on any others."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from imgphyto.io.model_store import model_hash
from imgphyto.io.tables import Table
from imgphyto.learn.folds import Fold, grouped_folds
from imgphyto.learn.pls import PLS, cross_validate, fewest_good_components
from imgphyto.records.errors import InputError
from imgphyto.report.results import Report
from imgphyto.stats import diagnostics
from imgphyto.stats.angles import Angles, Floats
from imgphyto.stats.design import make_design
from imgphyto.stats.joining import Tables, read_joined, several
from imgphyto.stats.model import MODEL_FILE, PlsModel, outlier_limits
from imgphyto.stats.observations import Observations, observe
from imgphyto.stats.results import (
    PlsResult,
    beside_their_rows,
    check_outputs,
    skipped_rows,
    write_tables,
)
from imgphyto.stats.selection import Names, listed

_MOST_COMPONENTS = 20
_LEAVE_ONE_OUT_UP_TO = 100


def pls(
    table: Table,
    x: Names,
    y: Names,
    *,
    group: Names = (),
    components: int | None = None,
    scale: Literal["both", "x", "none"] = "both",
    squares: bool = False,
    interactions: bool = False,
    terms: Names = (),
    angles: Angles | None = None,
    join: Tables = (),
    on: Names = "sample",
    folds: int | None = None,
    seed: int = 0,
    output: str | Path | None = None,
    report: Report = True,
) -> PlsResult:
    """Predict the columns `y` from the columns `x` by partial least squares.

    Columns are named singly, or as ranges and patterns: `"depth,400:700,PC*"`. Rows that share a
    `group` are left out together in cross-validation, which also chooses `components`. `join` adds
    other tables' columns by `on`. `angles` gives the full turn of angles not named as hue.
    `output` is a folder for the tables, the model and `report.html`. `report` names another
    page, or is False for none.
    """
    if scale not in ("both", "x", "none"):
        raise InputError(f"The scale must be both, x or none, not {scale!r}.")
    inputs = [table, *several(join)]
    page = check_outputs(PlsResult, output, report, inputs)
    data = read_joined(table, join, on=on, text=group or (), angles=angles)
    seen = observe(data, x, y, group or (), angles)
    design = make_design(
        seen.predictors, seen.x, squares=squares, interactions=interactions, terms=terms
    )
    expanded = design.expand(seen.x)
    splits = _splits(seen.groups, folds, seed)
    widest = _widest_fit(expanded, seen.y, splits, components, scale)
    held_out = cross_validate(widest, expanded, seen.y, splits)
    components = components or fewest_good_components(_group_losses(held_out, seen))
    regression = PLS(**{**widest.get_params(), "n_components": components}).fit(expanded, seen.y)
    model = PlsModel(design, seen.responses, regression, *outlier_limits(regression, expanded))

    validation = diagnostics.validation(model, widest, expanded, seen.y, held_out)
    responses = validation[validation["components"] == components].reset_index(drop=True)
    applied = model.apply(expanded)
    applied = applied.assign(**model.name_responses(held_out[components], "cross_validated"))
    unusual = model.unusual(applied) | diagnostics.badly_predicted(
        model, seen.y, held_out[components]
    )
    others = data.table.drop(columns=[variable.name for variable in seen.predictors])
    result = PlsResult(
        model=model,
        components=components,
        r2=float(responses["r2"].mean()),
        q2=float(responses["q2"].mean()),
        responses=responses,
        validation=validation,
        coefficients=diagnostics.coefficients(model, expanded, seen.y),
        variables=diagnostics.variables(model, widest, expanded, seen.y),
        rows=beside_their_rows(others, applied, seen.gaps, unusual),
        measured=seen.y,
        cross_validated=held_out[components],
        notes=data.notes,
        skipped=skipped_rows(seen.gaps, data.source),
    )
    if output is not None:
        settings: dict = {"model": model_hash(model), "x": listed(x), "y": listed(y)}
        settings |= {"group": group, "on": on, "angles": angles}
        settings |= {"squares": squares, "interactions": interactions, "terms": terms}
        settings |= {"components": components, "scale": scale, "folds": len(splits), "seed": seed}
        write_tables(result, Path(output), inputs, settings)
        model.save(Path(output, MODEL_FILE))
    if page:
        from imgphyto.stats.pages import write_pls_page

        write_pls_page(page, result)
    return result


def _splits(groups: np.ndarray, folds: int | None, seed: int) -> list[Fold]:
    count = len(np.unique(groups))
    folds = folds or (count if count <= _LEAVE_ONE_OUT_UP_TO else 10)
    splits = grouped_folds(np.zeros(len(groups)), groups, folds=folds, seed=seed)
    if min(len(train) for train, _ in splits) < 2:
        raise InputError("Leaving one group out leaves a single row. PLS needs more groups.")
    return splits


def _widest_fit(x: Floats, y: Floats, splits: list[Fold], asked: int | None, scale: str) -> PLS:
    """Fit as many components as cross-validation will compare."""
    most = min(max(asked or 0, _MOST_COMPONENTS), min(len(train) for train, _ in splits) - 1)
    widest = PLS(most, scale_x=scale != "none", scale_y=scale == "both").fit(x, y)
    found = len(widest.score_variances_)
    if not found:
        raise InputError("No predictor varies with any response, so there is nothing to fit.")
    if asked is not None and not 1 <= asked <= found:
        raise InputError(f"These rows and predictors allow 1 to {found} components, not {asked}.")
    return widest.set_params(n_components=found)


def _group_losses(held_out: Floats, seen: Observations) -> Floats:
    row_losses = ((held_out - seen.y) ** 2 / seen.y.var(axis=0)).sum(axis=2)
    return pd.DataFrame(row_losses.T).groupby(seen.groups).sum().to_numpy().T
