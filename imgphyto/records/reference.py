"""A colour reference: its patches as designed, and as seen in one photo."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# A photo is uint8, shaped (height, width, 3). OpenCV's type stubs do not carry a dtype through.
Rgb = np.ndarray
Floats = np.ndarray
Flags = NDArray[np.bool_]

_TURN = np.exp(2j * np.pi * np.arange(32) / 32)
_CIRCLE = np.column_stack([_TURN.real, _TURN.imag])
_SQUARE = _CIRCLE / np.abs(_CIRCLE).max(axis=1, keepdims=True)


@dataclass(frozen=True)
class Patches:
    """Ellipses and rectangles. The rows of `axes[i]` are patch i's two half axes, as (x, y)."""

    centres: Floats
    axes: Floats
    is_round: Flags

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def sizes(self) -> Floats:
        """The square root of each patch's area."""
        return np.sqrt(np.abs(np.linalg.det(self.axes)) * np.where(self.is_round, np.pi, 4))

    @property
    def distances(self) -> Floats:
        return np.linalg.norm(self.centres[:, None] - self.centres, axis=2)

    @property
    def spacing(self) -> float:
        """The mean distance from a centre to the nearest other one; a lone patch's width."""
        if len(self) == 1:
            return 2 * float(np.linalg.norm(self.axes[0], axis=1).max())
        return float(np.sort(self.distances, axis=1)[:, 1].mean())

    def outlines(self, scale: float = 1.0) -> Floats:
        """Points around each patch, shaped (patch, point, 2)."""
        unit = np.where(self.is_round[:, None, None], _CIRCLE, _SQUARE)
        return self.centres[:, None] + scale * unit @ self.axes

    def resized(self, factor: float) -> "Patches":
        """The same patches in a photo that was resized. Whole numbers are pixel centres."""
        return Patches((self.centres + 0.5) * factor - 0.5, self.axes * factor, self.is_round)


@dataclass(frozen=True)
class Reference:
    """What to look for. `colours` are sRGB, 0-255, and need only be roughly right."""

    names: list[str]
    patches: Patches
    colours: Floats
    mm_per_unit: float | None = None

    @property
    def patches_needed(self) -> int:
        """How many patches must be seen: most of a small reference, ten of a chart."""
        return min(len(self.names) // 2 + 1, 10)


@dataclass(frozen=True)
class Sighting:
    """Where a reference lies in a photo, and which patches are free of glare and cover."""

    patches: Patches
    usable: Flags
    px_per_unit: float

    def resized(self, factor: float) -> "Sighting":
        return Sighting(self.patches.resized(factor), self.usable, self.px_per_unit * factor)
