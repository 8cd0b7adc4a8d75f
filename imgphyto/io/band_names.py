"""Wavelengths in column names: `680`, `680 nm`, `X680`, `470/680`, `LED 3 [525 nm]`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from imgphyto.records.spectra import Bands

# From the far ultraviolet to the end of the near infrared. Other numbers are not wavelengths.
LOWEST_NM, HIGHEST_NM = 150, 2600
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:e[-+]\d\d?(?!\d))?")
_IGNORED = re.compile(r"nm|[\W_]")
_REPEAT_MARK = re.compile(r" \(\d+\)$")
_AXIS_WORDS = re.compile(
    r"ex(citation)?|em(ission)?|wavelength|wl|lambda|led|band|abs|od|e[du]|^[afx]$"
)


class NamedBands(NamedTuple):
    """The names that share one pattern. `words` is what they hold beside numbers and `nm`."""

    positions: list[int]
    bands: Bands
    words: str

    @property
    def is_certain(self) -> bool:
        """Whether the names are spelled as wavelengths usually are, unlike `S201` and `S202`."""
        return self.bands.has_both or not _AXIS_WORDS.sub("", self.words)

    @property
    def is_one_axis(self) -> bool:
        return self.is_certain and not self.bands.has_both


def find_bands(names: Iterable[object]) -> list[NamedBands]:
    """Sort names that hold wavelengths by pattern, commonest first.

    So a lone `OD750` or `Trans. 700 nm` is not taken for one of the bands `400`, `401`, ...
    """
    patterns: dict[tuple[str, int], list[tuple[int, list[float]]]] = defaultdict(list)
    for position, name in enumerate(names):
        text = _REPEAT_MARK.sub("", str(name).casefold())
        numbers = [float(number.replace(",", ".")) for number in _NUMBER.findall(text)]
        found = [number for number in numbers if LOWEST_NM <= number <= HIGHEST_NM]
        # One other number may count the band, but two make a date.
        if len(found) in (1, 2) and len(numbers) <= len(found) + 1:
            patterns[_IGNORED.sub("", _NUMBER.sub("", text)), len(found)].append((position, found))
    named = [_as_bands(words, members) for (words, _), members in patterns.items()]
    return sorted(named, key=lambda pattern: (-len(pattern.positions), not pattern.is_certain))


def number_repeats(names: Iterable[str]) -> list[str]:
    """Add ` (2)`, ` (3)`, ... to names that repeat."""
    uses: dict[str, int] = {}
    distinct = []
    for name in names:
        candidate = name
        while candidate in uses:
            uses[name] += 1
            candidate = f"{name} ({uses[name]})"
        uses[candidate] = 1
        distinct.append(candidate)
    return distinct


def _as_bands(words: str, members: list[tuple[int, list[float]]]) -> NamedBands:
    positions = [position for position, _ in members]
    axes = list(np.array([numbers for _, numbers in members]).T)
    if len(axes) == 1:
        axes.insert(int(words.startswith(("ex", "led"))), np.full(len(members), np.nan))
    elif re.search("em.*ex", words) or ("ex" not in words and (axes[0] > axes[1]).all()):
        axes.reverse()
    return NamedBands(positions, Bands(*axes), words)
