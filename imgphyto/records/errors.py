"""How bad input is reported."""

import warnings
from dataclasses import dataclass


class InputError(ValueError):
    """Input that cannot be used. The message says where, what, and what to do next."""


class SkippedWarning(UserWarning):
    """A batch finished, but had to leave some input out."""


@dataclass(frozen=True)
class Skipped:
    """An item that a batch passed over, and why."""

    item: str
    reason: str


def warn_of(skipped: list[Skipped]) -> list[Skipped]:
    """Tell a Python caller that input was left out. Return the items, each once."""
    skipped = list(dict.fromkeys(skipped))
    if skipped:
        message = f"Skipped {len(skipped):,}. The first: {skipped[0].reason}"
        warnings.warn(message, SkippedWarning, stacklevel=3)
    return skipped
