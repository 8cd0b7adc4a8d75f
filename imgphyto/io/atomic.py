"""Outputs that appear whole or not at all."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from imgphyto.io.urls import Place, as_os_errors, file_system, is_url
from imgphyto.records.errors import InputError

DRAFT_PREFIX = ".draft-"


@contextmanager
def whole_file(path: Place, *, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a hidden draft path, and move it into place if no error is raised.

    The draft lies beside `path` or in `drafts`. That of a URL is uploaded.
    """
    if is_url(path):
        system, key = file_system(str(path))
        with tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, Path(key).name))
            with as_os_errors():
                system.put_file(str(draft), key)
        return
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = (drafts or path.parent) / f"{DRAFT_PREFIX}{uuid.uuid4().hex}{path.suffix}"
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
