"""A table of abundances as series: its samples, where each lies, and the classes by abundance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.plankton.columns import UNCLASSIFIED
from imgphyto.plankton.counting.groups import is_of_a_class
from imgphyto.plankton.counting.pooling import PERIODS
from imgphyto.plankton.counting.samples import period
from imgphyto.records.arrays import Floats
from imgphyto.records.errors import InputError
from imgphyto.records.flags import SEPARATOR, split_flags

QUANTITIES = {
    "images_per_ml": "Images per mL",
    "cells_per_ml": "Cells per mL",
    "biovolume_um3_per_ml": "Biovolume (µm³ per mL)",
    "carbon_ug_per_l": "Carbon (µg per L)",
    "count": "Images",
}
_TINY_SHARE = 0.1
_CAST_TITLES = ("cast", "profile", "station", "site")
# Bottles of one cast are run within hours of each other.
_BETWEEN_CASTS = pd.Timedelta(hours=6)


@dataclass
class Series:
    """The `table` of `abundance`. A sample here is a row of `samples`, and may be a pool."""

    table: pd.DataFrame

    @cached_property
    def groups(self) -> list[str]:
        """The classes that are sums of others."""
        return list(self.table["class"][~is_of_a_class(self.table)].unique())

    @cached_property
    def keys(self) -> list[str]:
        """The leading columns that tell samples apart."""
        leading = list(self.table.columns[: self.table.columns.get_loc("class")])
        leading = ["sample"] if "sample" in self.table else leading
        for count in range(1, len(leading) + 1):
            if not self.table.duplicated([*leading[:count], "class"]).any():
                return leading[:count]
        raise InputError("These abundances have two rows for one sample and class. Keep one.")

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Each sample's first row, with the `flags` of all its rows."""
        samples = self.table.iloc[np.unique(self._sample_of, return_index=True)[1]]
        cells = pd.DataFrame({"at": self._sample_of, "flags": self.table["flags"].array})
        flags: list[dict[str, None]] = [{} for _ in range(len(samples))]
        for place, cell in cells.dropna().drop_duplicates().itertuples(index=False):
            flags[place] |= dict.fromkeys(split_flags(cell))
        return samples.assign(flags=list(map(SEPARATOR.join, flags))).reset_index(drop=True)

    @cached_property
    def names(self) -> pd.Series:
        first, *others = (self.samples[key].astype(str) for key in self.keys)
        return first.str.cat(others, sep=", ") if others else first

    @cached_property
    def water_ml(self) -> Floats:
        """The undiluted water behind each sample's concentrations. Any limit above 0 gives it."""
        table = self.table
        low, high = (table[f"count_{s}"] / table[f"images_per_ml_{s}"] for s in ("low", "high"))
        return high.fillna(low).astype(float).groupby(self._sample_of).first().to_numpy()

    @property
    def tiny_ml(self) -> float:
        """A sample with less water than this must not set the range of an axis."""
        return float(np.nan_to_num(pd.Series(self.water_ml).dropna().median() * _TINY_SHARE))

    @cached_property
    def totals(self) -> pd.DataFrame:
        """A row for each class, the most abundant first. Its mean is that of all water pooled."""
        table, water = self.table, self.water_ml[self._sample_of]
        by_class, value = table.groupby("class"), table["images_per_ml"].astype(float)
        images, water = (
            column.groupby(table["class"]).sum(min_count=1)
            for column in (value * water, value * 0 + water)
        )
        totals = pd.DataFrame(
            {
                "count": by_class["count"].sum().astype(int),
                "corrected_count": by_class["corrected_count"].sum(min_count=1).round(1),
                "mean_images_per_ml": images / water,
                "highest_images_per_ml": by_class["images_per_ml"].max(),
            }
        )
        order = ["mean_images_per_ml", "corrected_count", "count"]
        totals = totals.sort_values(order, ascending=False, kind="stable")
        return totals.dropna(axis=1, how="all").reset_index()

    @property
    def facts(self) -> dict[str, Any]:
        counts = self.totals["count"][~self.totals["class"].isin(self.groups)]
        return {
            "Samples" if "sample" in self.table else "Pools": len(self.samples),
            **period(self.samples["time"]),
            "Images": int(counts.sum()),
            "Method": self.samples["method"].iloc[0],
        }

    @property
    def commonest(self) -> list[str]:
        """The single classes that were found, the most abundant first."""
        found = self.totals["class"][self.totals.filter(like="count").max(axis=1) > 0]
        return [name for name in found if name != UNCLASSIFIED and name not in self.groups]

    @cached_property
    def is_corrected(self) -> bool:
        return "corrected_count" in self.totals

    @cached_property
    def quantities(self) -> list[str]:
        """Those of `QUANTITIES` that the table has a value or a limit of."""
        had = [name for name in QUANTITIES if name in self.table]
        return [
            name
            for name in had
            if name == "count" or self.table[[name, f"{name}_low"]].notna().any(axis=None)
        ]

    def column(self, name: str, title: str) -> np.ndarray:
        """One class's column, with a place for each sample."""
        rows = self._rows_of[name]
        own = self.table[title].iloc[rows].set_axis(self._sample_of[rows])
        own = own.reindex(range(len(self.samples)))
        return own.fillna("").to_numpy(object) if title == "flags" else own.to_numpy(float)

    def estimate(self, name: str, quantity: str) -> Floats:
        """One class's values, lower limits and upper limits, as three rows."""
        value = "corrected_count" if quantity == "count" and self.is_corrected else quantity
        titles = value, f"{quantity}_low", f"{quantity}_high"
        return np.array([self.column(name, title) for title in titles])

    @cached_property
    def casts(self) -> pd.Series:
        """Name each sample's cast: a station's samples, or else any, with no long pause between."""
        samples = self.samples.sort_values("time", kind="stable")
        titles = [title for title in samples if str(title).lower() in _CAST_TITLES]
        station = pd.Series("", samples.index)
        for title in titles:
            station += f"{title} " + samples[title].astype(str).fillna("unknown") + ", "
        is_numbered = any(title.lower() in _CAST_TITLES[:2] for title in titles)
        pauses = (samples["time"].groupby(station).diff() > _BETWEEN_CASTS) & (not is_numbered)
        start = (
            samples["time"].groupby([station, pauses.groupby(station).cumsum()]).transform("min")
        )
        names = station + start.dt.strftime("%Y-%m-%d %H:%M").fillna("")
        return names.str.removesuffix(", ").sort_index()

    @cached_property
    def axes(self) -> list[str]:
        """What samples can be drawn against, the most fitting first."""
        samples = self.samples.reindex(columns=["time", "depth_m", "latitude", "longitude"])
        is_by_time = self.keys[0] == "sample" or any(key in PERIODS for key in self.keys)
        depths = samples["depth_m"].groupby(self.casts).nunique()
        # A mooring has a few depths too, but comes back to them.
        is_cast = depths[depths > 1].sum() > len(samples) / 2
        fits = {
            "depth": is_cast,
            "time": is_by_time and samples["time"].notna().mean() >= 0.5,
            "sample": True,
        }
        possible = {
            "time": samples["time"].notna().any(),
            "depth": samples["depth_m"].nunique() > 1,
            "position": len(samples[["latitude", "longitude"]].dropna().drop_duplicates()) > 1,
            "sample": True,
        }
        best = next(name for name, is_fit in fits.items() if is_fit)
        return [best, *(name for name, can in possible.items() if can and name != best)]

    @cached_property
    def _sample_of(self) -> np.ndarray:
        return self.table.groupby(self.keys, sort=False, dropna=False).ngroup().to_numpy()

    @cached_property
    def _rows_of(self) -> dict[Any, np.ndarray]:
        return self.table.groupby("class").indices
