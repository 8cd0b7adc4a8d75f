"""The saved PLS model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtri

from imgphyto.io.model_store import load_model, save_model
from imgphyto.learn.pls import PLS
from imgphyto.report.results import Summarised
from imgphyto.stats.angles import Floats
from imgphyto.stats.design import Design
from imgphyto.stats.variables import Variable

MODEL_FILE = "pls.model"
OUTLIER_RATE = 0.01


@dataclass(frozen=True)
class PlsModel(Summarised):
    """All that predicting needs: the coding, the regression, and the bounds of the data it saw."""

    TITLE = "PLS model"

    design: Design
    responses: list[Variable]
    regression: PLS
    t2_limit: float
    distance_limit: float

    def overview(self) -> list:
        facts = {
            "Responses": ", ".join(response.name for response in self.responses),
            "Components": len(self.regression.score_variances_),
        }
        importance = pd.DataFrame({"predictor": self.design.labels, "vip": self.regression.vip_})
        return [facts, importance.sort_values("vip", ascending=False)]

    def save(self, path: str | Path) -> None:
        save_model(path, self, kind="pls")

    @staticmethod
    def load(path: str | Path) -> "PlsModel":
        """Open a model file, or the run folder that holds one."""
        return load_model(model_path(path), kind="pls", types=[PlsModel, Design, Variable, PLS])

    def name_responses(self, values: Floats, suffix: str) -> dict[str, Floats]:
        """Give each response its name, and put hues back on the circle."""
        return {
            f"{response.name}_{suffix}": column % response.turn if response.turn else column
            for response, column in zip(self.responses, values.T, strict=True)
        }

    def apply(self, x: Floats) -> pd.DataFrame:
        """Return predictions, scores and distances for rows of the expanded design."""
        t2, distance = self.regression.distances(x)
        return pd.DataFrame(
            {
                **self.name_responses(self.regression.predict(x), "predicted"),
                **{f"score_{a}": s for a, s in enumerate(self.regression.transform(x).T, start=1)},
                "t2": t2,
                "x_residual": distance,
            }
        )

    def unusual(self, applied: pd.DataFrame) -> dict[str, pd.Series]:
        return {
            "extreme predictors": applied["t2"] > self.t2_limit,
            "unusual pattern of predictors": applied["x_residual"] > self.distance_limit,
        }


def model_path(path: str | Path) -> Path:
    return Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)


def outlier_limits(regression: PLS, x: Floats) -> tuple[float, float]:
    """Return the T2 (by F) and the residual (by Box's chi-square) that 1% of rows exceed."""
    rows, components = len(x), len(regression.score_variances_)
    quantile = fdtri(components, rows - components, 1 - OUTLIER_RATE)
    t2_limit = components * (rows - 1) / (rows - components) * quantile
    distances = regression.distances(x)[1]
    mean, variance = distances.mean(), distances.var(ddof=1)
    if 1 - regression.x_explained_.sum() < 1e-10 or not variance:
        return t2_limit, np.inf  # The components span the predictors, so only rounding is left.
    return t2_limit, variance / (2 * mean) * chdtri(2 * mean**2 / variance, OUTLIER_RATE)
