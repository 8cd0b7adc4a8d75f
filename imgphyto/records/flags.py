"""A sample's flags are one text, with semicolons between them."""

from collections import Counter
from collections.abc import Iterable


def flag_counts(flags: Iterable[str]) -> Counter[str]:
    return Counter(flag for row in flags for flag in row.split(";") if flag)
