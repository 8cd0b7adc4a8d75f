"""The tables that describe a fitted PLS model."""

import numpy as np
import pandas as pd

from imgphyto.learn.pls import PLS
from imgphyto.stats.angles import Floats
from imgphyto.stats.model import PlsModel

# For normal errors, 2.5 times the 90th percentile of their sizes is 4.1 standard deviations.
_ORDINARY_SHARE = 0.9
_FAR_BEYOND = 2.5


def validation(
    model: PlsModel, widest: PLS, x: Floats, y: Floats, held_out: Floats
) -> pd.DataFrame:
    """Goodness of fit (R2) and of prediction (Q2), by number of components and response."""
    fitted_error, held_out_error = (
        ((predicted - y) ** 2).mean(axis=1) for predicted in (widest.predict_each(x), held_out)
    )
    return pd.DataFrame(
        {
            "response": [response.name for response in model.responses] * len(held_out),
            "components": np.arange(len(held_out)).repeat(y.shape[1]),
            "r2": (1 - fitted_error / y.var(axis=0)).ravel(),
            "q2": (1 - held_out_error / y.var(axis=0)).ravel(),
            "rmse": np.sqrt(fitted_error).ravel(),
            "rmse_cv": np.sqrt(held_out_error).ravel(),
            "r2_x": np.r_[0, widest.x_explained_.cumsum()].repeat(y.shape[1]),
        }
    )


def coefficients(model: PlsModel, x: Floats, y: Floats) -> pd.DataFrame:
    """Slopes in the columns' own units, and in standard deviations."""
    fit, terms = model.regression, ["intercept", *model.design.labels]
    standardised = fit.coef_ * x.std(axis=0) / y.std(axis=0)[:, None]
    return pd.DataFrame(
        {
            "response": np.repeat([response.name for response in model.responses], len(terms)),
            "term": terms * y.shape[1],
            "coefficient": np.column_stack([fit.intercept_, fit.coef_]).ravel(),
            "standardised": np.insert(standardised, 0, np.nan, axis=1).ravel(),
        }
    )


def variables(model: PlsModel, widest: PLS, x: Floats, y: Floats) -> pd.DataFrame:
    """Each predictor's VIP, and every variable's correlation with each component.

    A model of one component gets the next too, since the loading plot needs a plane.
    """
    scores = widest.transform(x)[:, : max(len(model.regression.score_variances_), 2)]
    centred = np.hstack([x - x.mean(axis=0), y - y.mean(axis=0)])
    lengths = np.linalg.norm(centred, axis=0)
    loadings = (scores / np.linalg.norm(scores, axis=0)).T @ centred
    loadings /= np.where(lengths > 0, lengths, np.inf)
    return pd.DataFrame(
        {
            "variable": model.design.labels + [response.name for response in model.responses],
            "role": ["x"] * x.shape[1] + ["y"] * y.shape[1],
            "vip": np.r_[model.regression.vip_, np.full(y.shape[1], np.nan)],
            **{f"loading_{number}": row for number, row in enumerate(loadings, start=1)},
        }
    )


def badly_predicted(model: PlsModel, y: Floats, held_out: Floats) -> dict[str, np.ndarray]:
    """Find rows whose cross-validated error is far beyond the others', for each response."""
    errors = np.abs(y - held_out - np.median(y - held_out, axis=0))
    typical = np.quantile(errors, _ORDINARY_SHARE, axis=0, method="lower")
    beyond = (errors > _FAR_BEYOND * typical + 1e-6 * y.std(axis=0)).T
    return {
        f"{response.name} badly predicted": rows
        for response, rows in zip(model.responses, beyond, strict=True)
    }
