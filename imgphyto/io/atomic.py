"""Outputs that appear whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from imgphyto.records.errors import InputError


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a hidden draft path beside `path`, and move it into place if no error is raised."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwriting_input(output: str | Path, *inputs: object) -> None:
    """Stop before `output` replaces one of the `inputs`. Inputs that are not paths are ignored."""
    target = Path(output).resolve()
    if any(isinstance(item, str | Path) and Path(item).resolve() == target for item in inputs):
        raise InputError(f"{output} is also an input. Choose another name for the output.")
