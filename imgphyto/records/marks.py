"""A label that someone put on a photo, whichever tool they used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from imgphyto.records.reference import Flags, Floats

Shape = Literal["point", "line", "polygon", "ellipse", "mask"]


@dataclass(frozen=True)
class Frame:
    """What a tool's coordinates refer to.

    `size` is the (width, height) that the tool saw, if it says. `as_stored` is true for tools that
    ignore the EXIF rotation, false for those that apply it, and None where `size` must tell.
    """

    size: tuple[float, float] | None = None
    as_stored: bool | None = False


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


def vertices(numbers: ArrayLike) -> Floats:
    points = np.asarray(numbers, float).reshape(-1, 2)
    if not (len(points) and np.isfinite(points).all()):
        raise ValueError("a shape has no coordinates")
    return points


def rectangle(left: float, top: float, right: float, bottom: float) -> Floats:
    return vertices([left, top, right, top, right, bottom, left, bottom])


def ellipse(centre: ArrayLike, half_axes: ArrayLike) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    return vertices(centre + np.column_stack([np.cos(angles), np.sin(angles)]) @ half_axes)


def circle(x: float, y: float, radius: float) -> Floats:
    return ellipse([x, y], radius * np.eye(2))
