"""Hyperparameter search that visits only the part of a grid where the score improves."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

Outcome = TypeVar("Outcome")
Setting = dict[str, float]


def climb(
    assess: Callable[[Setting], tuple[float, Outcome]],
    grid: Mapping[str, Sequence[float]],
    start: Setting,
) -> tuple[Setting, Outcome]:
    """Move to the first neighbour with a higher score until there is none."""
    best, tried = start, [start]
    top_score, top_outcome = assess(start)
    while untried := [setting for setting in _neighbours(best, grid) if setting not in tried]:
        tried.append(untried[0])
        score, outcome = assess(untried[0])
        if score > top_score:
            best, top_score, top_outcome = untried[0], score, outcome
    return best, top_outcome


def _neighbours(setting: Setting, grid: Mapping[str, Sequence[float]]) -> list[Setting]:
    return [
        setting | {name: steps[place]}
        for name, steps in grid.items()
        for place in (steps.index(setting[name]) + 1, steps.index(setting[name]) - 1)
        if 0 <= place < len(steps)
    ]
