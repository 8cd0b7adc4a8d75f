"""Columns named by lists, ranges and patterns."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import pandas as pd

from imgphyto.io.tables import column_key, find_column
from imgphyto.records.errors import InputError
from imgphyto.stats.variables import holds_words

Names = str | Sequence[str]

_NUMBER = r"\d+(?:\.\d+)?"


def select_columns(
    table: pd.DataFrame, names: Names, *, source: str, besides: Collection[str] = ()
) -> list[str]:
    """Resolve names such as `depth,400:700,PC*`.

    A range or pattern passes over columns of words and those in `besides`.
    """
    chosen = []
    for entry in listed(names):
        whole = find_column(table, entry, source=source, required=False)
        for item in [whole] if whole else split_names(entry):
            if single := find_column(table, item, source=source, required=False):
                chosen.append(single)
                continue
            many = [name for name in _many(table, item, source) if name not in besides]
            if not (many := [name for name in many if not holds_words(table[name])]):
                raise InputError(f"{source} has no further columns of numbers that match {item!r}.")
            chosen += many
    return list(dict.fromkeys(chosen))


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def split_names(names: Names) -> list[str]:
    return [item.strip() for entry in listed(names) for item in entry.split(",") if item.strip()]


def _many(table: pd.DataFrame, item: str, source: str) -> list[str]:
    columns = list(table.columns)
    if re.search(r"[*?]", item):
        # Brackets hold units in column names, so they are no part of the pattern language.
        pattern = item.casefold().replace("[", "[[]")
        return [name for name in columns if fnmatchcase(name.casefold(), pattern)]
    if bounds := re.fullmatch(rf"({_NUMBER})\s*(?::|-|\.\.)\s*({_NUMBER})\s*(?:nm)?", item):
        low, high = sorted(map(float, bounds.groups()))
        bands = (re.fullmatch(rf"x?({_NUMBER})(?:nm)?", column_key(name)) for name in columns)
        pairs = zip(columns, bands, strict=True)
        return [name for name, band in pairs if band and low <= float(band[1]) <= high]
    ends = [find_column(table, end, source=source) for end in re.split(r":|\.\.", item, maxsplit=1)]
    first, last = sorted(map(columns.index, ends))
    return columns[first : last + 1]
