"""Which labels are measured, and under what names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from imgphyto.io.masks import BACKGROUND, MAX_CLASSES
from imgphyto.records.errors import InputError

Names = str | Sequence[str]

_BACKGROUND_LABELS = (BACKGROUND, "_background_", "bg", "other", "negative", "none")


@dataclass(frozen=True)
class ClassScheme:
    """`codes` gives each label, in lower case, its class: 0 for the background, then `classes`."""

    classes: list[str]
    codes: dict[str, int]
    rest_is_background: bool

    def code(self, label: str) -> int | None:
        """None for a label that the model knows nothing about."""
        is_background = self.rest_is_background or _key(label) in _BACKGROUND_LABELS
        return self.codes.get(_key(label), 0 if is_background else None)

    def name(self, label: str) -> str:
        code = self.code(label)
        return label if code is None else [BACKGROUND, *self.classes][code]


def class_scheme(labels: Iterable[str], positive: Names, background: Names) -> ClassScheme:
    """Fuse the `positive` labels into one class, or keep every label that is not background."""
    # Each label takes its commonest spelling.
    spelling = {_key(label): label.strip() for label, _ in Counter(labels).most_common()[::-1]}
    fused, ignored = ([_key(name) for name in as_names(names)] for names in (positive, background))
    for key in fused + ignored:
        if key not in spelling:
            raise InputError(
                f"The class {key!r} has no labels on these photos. "
                f"The labels are: {', '.join(sorted(spelling.values()))}."
            )
    codes = dict.fromkeys(ignored, 0)
    if fused:
        name = "+".join(spelling[key] for key in fused)
        return ClassScheme([name], codes | dict.fromkeys(fused, 1), rest_is_background=True)
    measured = sorted(spelling.keys() - {*ignored, *_BACKGROUND_LABELS})
    if not 0 < len(measured) <= MAX_CLASSES:
        raise InputError(
            f"The labels hold {len(measured)} classes besides the background. "
            f"A model needs 1 to {MAX_CLASSES}."
        )
    codes |= {key: code for code, key in enumerate(measured, 1)}
    return ClassScheme([spelling[key] for key in measured], codes, rest_is_background=False)


def as_names(names: Names) -> list[str]:
    """A list of names, or one string with commas between them."""
    listed = names.split(",") if isinstance(names, str) else names
    return [name.strip() for name in listed if name.strip()]


def _key(label: str) -> str:
    return label.strip().casefold()
