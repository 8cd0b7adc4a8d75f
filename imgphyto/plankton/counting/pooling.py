"""Which samples count, in which group, and the volume and flags that each group then has."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.io.tables import find_column
from imgphyto.plankton.counting.metadata import add_flag, facts_in_names, has_flag, name_facts
from imgphyto.records.errors import InputError

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_BIN_DIAGNOSTICS = ["images", "volume_source", "run_s", "inhibit_s", "dashboard_volume_ml"]
# A few images of a sample may fail to be measured, and the rest then stand for them.
LEAST_CLASSIFIED = 0.98


class Pools:
    """`table` is the samples table. Without one, bins' names still give time and instrument."""

    def __init__(
        self, table: pd.DataFrame | None, by: Sequence[str], pixels_per_um: float | None
    ) -> None:
        self._has_table = table is not None
        self._table = _named_only([]) if table is None else table.set_index("sample")
        self.by = [self._column(name) for name in by if name.lower() != "sample"]
        self.by = [] if len(self.by) < len(by) else self.by
        self._scale = pixels_per_um or np.nan
        self._scales = self._table.get("pixels_per_um", pd.Series()).dropna().to_dict()
        self._any_volume = bool(self._table["volume_ml"].notna().any())
        self._group_of = self._groups(self._table)
        self._read = Counter[str]()

    @property
    def has_scale(self) -> bool:
        return self._scale > 0 or bool(self._scales)

    def pixels_per_um(self, sample: str) -> float:
        return self._scales.get(sample, self._scale)

    def group(self, sample: str) -> Hashable | None:
        """None for a sample that does not count."""
        if sample not in self._group_of:
            time, instrument = name_facts(sample) if self.by else (None, None)
            key = self._key({"time": time, "instrument": instrument}) if self.by else sample
            self._group_of[sample] = None if self.by and self._any_volume else key
        return self._group_of[sample]

    def record(self, sample: str, images: int) -> None:
        self._read[sample] += images

    def summary(
        self, extra_flags: dict[str, list[str]], short: Collection[str]
    ) -> tuple[pd.DataFrame, dict[str, str]]:
        """Return a row for each group, and the samples that count in none with their flags.

        `group` is its key, `water_ml` the undiluted volume behind its counts, and `is_counted`
        tells zero from missing. The results of `short` samples lack an unknown number of images.
        """
        strangers = [name for name in self._read if name not in self._table.index]
        parts = [part for part in (self._table, _named_only(strangers)) if len(part)]
        table = pd.concat(parts or [self._table])
        add_flag(table, table.index.isin(strangers) & self._has_table, "not_in_samples")
        read = pd.Series(self._read, dtype=float).reindex(table.index)
        images = table.get("images", pd.Series(np.nan, table.index)).astype(float)
        table["is_counted"] = read.notna() | images.eq(0)
        add_flag(table, ~table["is_counted"], "no_results")
        share = (read / images).clip(upper=1)
        is_partial = (share < LEAST_CLASSIFIED) | (images.isna() & table.index.isin(short))
        add_flag(table, is_partial, "partly_classified")
        add_flag(table, (share < 1) & ~is_partial, "few_missing")
        for flag, names in extra_flags.items():
            add_flag(table, table.index.isin(names), flag)
        dilution = table.get("dilution", pd.Series(1, table.index)).fillna(1)
        is_unsound = has_flag(table, "partly_classified", "partly_labelled") | _has_no_water(table)
        table["water_ml"] = (table["volume_ml"] / dilution * share.fillna(1)).mask(is_unsound)
        table["group"] = pd.Series([self.group(name) for name in table.index], table.index, object)
        counts = table["group"].notna() & (table["is_counted"] | (not self.by))
        left_out = table["flags"][~counts].replace("", "no_group").to_dict()
        table = table[counts].drop(columns=_BIN_DIAGNOSTICS, errors="ignore")
        table = table.rename_axis("sample").reset_index()
        if self.by and len(table):
            return self._pooled(table), left_out
        return table.sort_values(["time", "sample"], ignore_index=True), left_out

    def _pooled(self, table: pd.DataFrame) -> pd.DataFrame:
        grouped = table.groupby(pd.factorize(table["group"])[0])
        alike = [
            name
            for name in table
            if name != "sample" and grouped[name].nunique(dropna=False).max() == 1
        ]
        pooled = grouped[alike].first()
        keys = pd.DataFrame(pooled["group"].tolist(), columns=self.by)
        pooled = pd.concat([keys, pooled.drop(columns=self.by, errors="ignore")], axis=1)
        pooled["time"], pooled["samples"] = grouped["time"].min(), grouped.size()
        for name in ("volume_ml", "water_ml"):
            pooled[name] = grouped[name].sum().where(grouped[name].count() == pooled["samples"])
        pooled["flags"] = grouped["flags"].agg(
            lambda flags: ";".join(sorted(set(";".join(flags).split(";")) - {""}))
        )
        return pooled.sort_values(self.by, ignore_index=True)

    def _column(self, name: str) -> str:
        if name.lower() in PERIODS and name not in self._table:
            return name.lower()
        spellings = (name, "depth_m") if name.lower() == "depth" else (name,)
        return find_column(self._table, *spellings, source="The samples table")

    def _groups(self, table: pd.DataFrame) -> dict[str, Hashable | None]:
        if not self.by:
            names = zip(table.index, has_flag(table, "skip"), strict=True)
            return {name: None if is_skipped else name for name, is_skipped in names}
        is_unusable = (
            has_flag(table, "skip")
            | _has_no_water(table)
            | (self._any_volume & table["volume_ml"].isna())
        )
        rows = zip(table.index, table.to_dict("records"), is_unusable, strict=True)
        return {name: None if unusable else self._key(row) for name, row, unusable in rows}

    def _key(self, row: dict[Any, Any]) -> Hashable | None:
        key = tuple(
            row.get(name) if name in self._table else _start(row["time"], PERIODS[name])
            for name in self.by
        )
        return None if any(map(pd.isna, key)) else key


def check_scale(pixels_per_um: float | None) -> None:
    if pixels_per_um is not None and not 0 < pixels_per_um < np.inf:
        raise InputError(f"pixels_per_um must be above 0, not {pixels_per_um}.")


def _has_no_water(table: pd.DataFrame) -> Any:
    """A bin that lacks only its pixels is sound if its results have all its images."""
    is_unknown = table["images"].isna().to_numpy() if "images" in table else True
    return has_flag(table, "beads") | (has_flag(table, "incomplete") & is_unknown)


def _start(time: Any, period: str) -> Any:
    return time if pd.isna(time) else pd.Period(time, period).start_time


def _named_only(names: list[str]) -> pd.DataFrame:
    table = facts_in_names(names).assign(volume_ml=np.nan)
    return table.assign(flags=pd.Series("no_volume", table.index, dtype=str))
