"""A trained classifier of spectra, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.fluorescence.chains import KINDS
from imgphyto.fluorescence.loading import Cleaning
from imgphyto.io import model_store
from imgphyto.learn.evaluation import Evaluation
from imgphyto.learn.pairwise import PairwiseMachines
from imgphyto.records.errors import Skipped
from imgphyto.records.spectra import Bands

_KIND = "fluorescence"


@dataclass(frozen=True)
class SpectraModel:
    """`chains` maps each chosen chain to its fitted steps, and `validation` scores the choosing.

    `skipped` lists the spectra that training could not use.
    """

    settings: dict[str, Any]
    bands: Bands
    cleaning: Cleaning
    chains: dict[str, list[Any]]
    compared: list[dict[str, Any]]
    validation: Evaluation
    skipped: list[Skipped]

    @property
    def classes(self) -> list[str]:
        return np.asarray(next(iter(self.chains.values()))[-1].classes_).tolist()

    @property
    def ranking(self) -> pd.DataFrame:
        """Each chain's cross-validated accuracy and kappa, best first, and if it was chosen."""
        return pd.DataFrame(self.compared)

    @property
    def hash(self) -> str:
        return model_store.model_hash([self.bands, self.cleaning, self.chains])

    def save(self, path: str | Path) -> None:
        model_store.save_model(path, self, kind=_KIND)


def load_model(model: SpectraModel | str | Path) -> SpectraModel:
    """Open a model file. A model that is already open is returned as it is."""
    if isinstance(model, SpectraModel):
        return model
    parts = [SpectraModel, Bands, Cleaning, Evaluation, Skipped, PairwiseMachines]
    steps = [kind.estimator for kind in KINDS.values()]
    return model_store.load_model(model, kind=_KIND, types=[*parts, *steps])
