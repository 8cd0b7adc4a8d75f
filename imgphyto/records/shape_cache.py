"""Tables that depend only on an image's shape."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

Tables = TypeVar("Tables")

_MOST_PIXELS, _MOST_SHAPES = 20_000, 128


def kept_for_small_shapes(build: Callable[[int, int], Tables]) -> Callable[[int, int], Tables]:
    """A bin's small images repeat a few shapes. Large ones rarely do, and would fill the memory."""
    cached = lru_cache(_MOST_SHAPES)(build)

    @wraps(build)
    def tables(height: int, width: int) -> Tables:
        return (cached if height * width <= _MOST_PIXELS else build)(height, width)

    return tables
