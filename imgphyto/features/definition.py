"""What describes a feature. Each family lists its own beside the code that computes them."""

from typing import NamedTuple


class Feature(NamedTuple):
    name: str
    unit: str
    definition: str
