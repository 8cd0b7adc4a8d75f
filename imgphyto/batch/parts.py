"""A run folder's results: one Parquet part for each bin, photo or group of image files.

A part's file name says what it was made from and how, so a listing is the whole state of a run.
There is no ledger that a crash could leave out of step with the results.
"""

import hashlib
import io
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet

from imgphyto.io.directory import Directory
from imgphyto.records.errors import InputError

RESULTS, EARLIER = "images", "earlier"
_FILE_NAME = re.compile(r"([\w-]+)\.([0-9a-f]{16})\.([0-9a-f]{16})(\.incomplete)?\.parquet")
_NAME_LENGTH = 100


def fingerprint(*facts: object) -> str:
    text = json.dumps(facts, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def part_name(text: str) -> str:
    """A name that is safe on every file system, and sorts about as `text` does."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", text)[:_NAME_LENGTH]
    return f"{readable}-{fingerprint(text)}".lstrip("-")


class Part(NamedTuple):
    """`stamp` is the fingerprint of the input, and `settings` that of the model and options."""

    name: str
    stamp: str
    settings: str
    is_whole: bool = True

    @property
    def file(self) -> str:
        ending = "parquet" if self.is_whole else "incomplete.parquet"
        return f"{self.name}.{self.stamp}.{self.settings}.{ending}"


@dataclass(frozen=True)
class Parts:
    """The results in a run folder, as a run with these `settings` sees them."""

    directory: Directory
    settings: str

    def found(self) -> list[Part]:
        matches = filter(None, map(_FILE_NAME.fullmatch, self.directory.names(RESULTS)))
        return [Part(match[1], match[2], match[3], not match[4]) for match in matches]

    def write(self, name: str, stamp: str, rows: pa.Table, *, is_whole: bool = True) -> None:
        """A part that is not whole lacks images that failed, and the next run makes it again."""
        content = io.BytesIO()
        repeating = [field.name for field in rows.schema if field.type == pa.string()]
        pyarrow.parquet.write_table(rows, content, compression="zstd", use_dictionary=repeating)
        part = Part(name, stamp, self.settings, is_whole)
        self.directory.write(f"{RESULTS}/{part.file}", content.getvalue())

    def read(self, part: Part) -> pa.Table:
        path = f"{RESULTS}/{part.file}"
        content = pa.BufferReader(self.directory.read(path) or b"")
        try:
            return pyarrow.parquet.ParquetFile(content).read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{self.directory.place}/{path} is damaged. Delete it and run again."
            ) from error

    def set_aside(self, parts: Iterable[Part]) -> None:
        """Results are never deleted. The new suffix hides them from whatever looks for tables."""
        self.directory.move(
            {f"{RESULTS}/{p.file}": f"{EARLIER}/{p.settings}/{p.file}.old" for p in parts}
        )
