"""How bad input is reported."""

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
