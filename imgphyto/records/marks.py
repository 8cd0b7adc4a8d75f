"""A label that someone put on a photo, whichever tool they used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from imgphyto.records.reference import Flags, Floats

Shape = Literal["point", "line", "polygon", "ellipse", "mask"]

# Far past any photo in any tool's units, and near enough that no arithmetic overflows.
_FARTHEST = 1e9


@dataclass(frozen=True)
class Frame:
    """What a tool's coordinates refer to.

    `size` is the (width, height) that the tool saw, if it says. `as_stored` is true for tools that
    ignore the EXIF rotation, false for those that apply it, and None where `size` must tell.
    """

    size: tuple[float, float] | None = None
    as_stored: bool | None = False

    def __post_init__(self) -> None:
        if self.size and not all(isinstance(n, Real) and 0 < n < _FARTHEST for n in self.size):
            raise ValueError(f"{self.size} is not a photo's width and height")


@dataclass(frozen=True)
class Mark:
    """`points` are (x, y) rows: an outline's vertices, or the top left corner of a mask.

    `mask` reads the pixels when they are needed, so that many masks take no memory.
    """

    photo: str
    label: str
    shape: Shape
    points: Floats
    frame: Frame = field(default_factory=Frame)
    mask: Callable[[], Flags] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.photo, str) and isinstance(self.label, str)):
            raise ValueError(f"the photo {self.photo!r} and the label {self.label!r} must be text")


def vertices(numbers: ArrayLike) -> Floats:
    points = np.asarray(numbers, float).reshape(-1, 2)
    if not (len(points) and (np.abs(points) < _FARTHEST).all()):
        raise ValueError("a shape has no coordinates, or impossible ones")
    return points


def rectangle(left: float, top: float, right: float, bottom: float) -> Floats:
    return vertices([left, top, right, top, right, bottom, left, bottom])


def ellipse(centre: ArrayLike, half_axes: ArrayLike) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    return vertices(centre + np.column_stack([np.cos(angles), np.sin(angles)]) @ half_axes)


def circle(x: float, y: float, radius: float) -> Floats:
    return ellipse(vertices([x, y]), vertices([radius, 0, 0, radius]))
