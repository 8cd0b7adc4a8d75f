"""The user's table of classes: what to merge or rename, and what each class is."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from imgphyto.io.tables import column_key, find_column, read_table, table_name
from imgphyto.records.errors import InputError

_OLD = ("class", "from", "old", "old_name", "label")
_NEW = ("new_class", "to", "new", "new_name", "rename", "group")
_DIATOM = ("diatom", "is_diatom")
_SCIENTIFIC = ("scientific_name", "taxon")
_APHIA = ("aphia_id", "worms_id")
_YES, _NO = ("yes", "y", "true", "t", "1", "x"), ("no", "n", "false", "f", "0", "")


@dataclass(frozen=True)
class ClassMap:
    """`renames` is keyed by `column_key` of the old name; the others by the new name."""

    renames: dict[str, str] = field(default_factory=dict)
    diatoms: dict[str, bool] = field(default_factory=dict)
    scientific_names: dict[str, str] = field(default_factory=dict)
    aphia_ids: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, source: "ClassMapSource") -> "ClassMap":
        """Read a table of `class` and any of `new_class`, `diatom`, `scientific_name`, `aphia_id`.

        A dict of old and new names serves too.
        """
        if source is None or isinstance(source, ClassMap):
            return source or cls()
        if isinstance(source, Mapping):
            source = pd.DataFrame(list(source.items()), columns=[_OLD[0], _NEW[0]])
        name = table_name(source)
        table = read_table(source, text=_OLD + _NEW + _DIATOM + _SCIENTIFIC + _APHIA)
        old = table[find_column(table, *_OLD, source=name)].dropna()
        find_column(table, *_NEW, *_DIATOM, *_SCIENTIFIC, *_APHIA, source=name)

        def column(titles: tuple[str, ...]) -> pd.Series:
            found = find_column(table, *titles, source=name, required=False)
            return table.loc[old.index, found].dropna() if found else old[:0]

        new = column(_NEW).reindex(old.index).fillna(old)
        # Names that differ only in case or spacing are one class, spelled as it first was.
        new = new.groupby(new.map(column_key)).transform("first")
        return cls(
            _one_each(old.map(column_key), new, name),
            _one_each(new, yes_or_no(column(_DIATOM), name), name),
            _one_each(new, column(_SCIENTIFIC), name),
            _one_each(new, column(_APHIA).str.removesuffix(".0"), name),
        )

    def rename(self, name: str) -> str:
        """A class that the table does not list keeps its name."""
        return self.renames.get(column_key(name), name)

    def among(self, classes: Collection[str], name: str) -> str:
        """A label as one of the `classes` of a model that was trained with this map."""
        return name if name in classes else self.rename(name)


ClassMapSource: TypeAlias = str | Path | pd.DataFrame | Mapping[str, str] | ClassMap | None


def yes_or_no(values: pd.Series, source: str) -> pd.Series:
    words = values.fillna("").astype(str).str.strip().str.lower().str.removesuffix(".0")
    if len(other := values[~words.isin(_YES + _NO)]):
        raise InputError(
            f"{source}, column {values.name!r}, must hold yes or no but has {other.iloc[0]!r}."
        )
    return words.isin(_YES)


def _one_each(keys: pd.Series, values: pd.Series, source: str) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for key, value in zip(keys[values.index], values.tolist(), strict=True):
        if pairs.setdefault(key, value) != value:
            raise InputError(f"{source} gives {key} both {pairs[key]} and {value}. Keep one.")
    return pairs
