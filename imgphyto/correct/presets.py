"""References that need no file. Both come in many sizes, so neither has a real size."""

import numpy as np

from imgphyto.records.reference import Patches, Reference

# Osterloff et al. (2016) give the plate's colours as designed (figure 2) and as photographed
# under water (figure 5). These lie halfway, so that the search accepts either.
_SIX_CIRCLES = {
    "blue": (34, 44, 204),
    "red": (219, 34, 40),
    "magenta": (214, 50, 201),
    "green": (73, 214, 53),
    "cyan": (74, 217, 228),
    "yellow": (218, 220, 50),
}

# The classic ColorChecker's nominal sRGB values, row by row.
_CHART_24 = {
    "dark_skin": (115, 82, 68),
    "light_skin": (194, 150, 130),
    "blue_sky": (98, 122, 157),
    "foliage": (87, 108, 67),
    "blue_flower": (133, 128, 177),
    "bluish_green": (103, 189, 170),
    "orange": (214, 126, 44),
    "purplish_blue": (80, 91, 166),
    "moderate_red": (193, 90, 99),
    "purple": (94, 60, 108),
    "yellow_green": (157, 188, 64),
    "orange_yellow": (224, 163, 46),
    "blue": (56, 61, 150),
    "green": (70, 148, 73),
    "red": (175, 54, 60),
    "yellow": (231, 199, 31),
    "magenta": (187, 86, 149),
    "cyan": (8, 133, 161),
    "white": (243, 243, 242),
    "neutral_8": (200, 200, 200),
    "neutral_6.5": (160, 160, 160),
    "neutral_5": (122, 122, 121),
    "neutral_3.5": (85, 85, 85),
    "black": (52, 52, 52),
}


def _grid(
    colours: dict[str, tuple[int, int, int]], *, columns: int, width: float, is_round: bool
) -> Reference:
    count = len(colours)
    row, column = np.divmod(np.arange(count, dtype=float), columns)
    axes = np.tile(np.eye(2) * width / 2, (count, 1, 1))
    patches = Patches(np.column_stack([column, row]), axes, np.full(count, is_round))
    return Reference(list(colours), patches, np.array(list(colours.values()), float))


PRESETS = {
    "six-circles": _grid(_SIX_CIRCLES, columns=6, width=0.72, is_round=True),
    "chart-24": _grid(_CHART_24, columns=6, width=0.84, is_round=False),
}
