"""Running a function over all images of an input, and gathering the rows that it makes."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from imgphyto.batch.progress import progress_bar
from imgphyto.batch.runner import run
from imgphyto.io.table_writer import table_writer, write_run_record
from imgphyto.plankton.discovery import (
    Inputs,
    as_list,
    find_sources,
    is_path,
    nothing_found,
    open_source,
    split,
)
from imgphyto.plankton.sources import Images, RawBin, Source
from imgphyto.records.errors import InputError, Skipped, SkippedWarning

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")
RowMaker = Callable[[Images | Skipped], tuple[pa.Table, list[Skipped]]]

_TYPICAL_IMAGE_BYTES = 4500


@dataclass(frozen=True)
class Written:
    """What a batch wrote to `output`, and what it had to leave out."""

    output: Path
    images: int
    skipped: list[Skipped]


def over_images(
    function: Callable[[Images | Skipped], Result],
    sources: Callable[[], Iterable[Source | Images | Skipped]],
    workers: int | None,
) -> Iterator[Result]:
    """Apply `function` to pieces of the sources, which are listed twice and never held."""
    shares: deque[float] = deque()

    def pieces() -> Iterator[Images | Skipped]:
        for source in sources():
            parts: list[Images | Skipped] = []
            for opened in open_source(source):
                parts += [opened] if isinstance(opened, Skipped) else split(opened) or [opened]
            shares.extend([_workload(source) / len(parts)] * len(parts))
            yield from parts

    with progress_bar("Measuring images", sum(map(_workload, sources()))) as advance:
        for result in run(function, pieces(), workers=workers):
            advance(shares.popleft())
            yield result


def tabulate(
    make_rows: RowMaker,
    inputs: Inputs,
    output: str | Path | None,
    workers: int | None,
    record: Callable[[], Mapping[str, Any]],
) -> "pd.DataFrame | Written":
    """Return the rows as a DataFrame or, in constant memory, write them to `output`."""
    items = as_list(inputs)
    skipped: list[Skipped] = []

    def tables() -> Iterator[pa.Table]:
        found = images = 0
        for table, left_out in over_images(make_rows, lambda: find_sources(items), workers):
            skipped.extend(left_out)
            found, images = found + 1, images + len(table)
            yield table
        if not found:
            raise nothing_found(items)
        if skipped and not images:
            others = f" {len(skipped) - 1:,} more failed too." if len(skipped) > 1 else ""
            raise InputError(skipped[0].reason + others)

    if output is None:
        frame = pa.concat_tables(tables()).to_pandas()
        frame.attrs["skipped"] = warn_of(skipped)
        return frame
    images = 0
    with table_writer(output) as append:
        for table in tables():
            append(table)
            images += len(table)
    paths = [str(item) for item in items if is_path(item)]
    outcome = {"inputs": paths, "images": images, "skipped": [asdict(item) for item in skipped]}
    write_run_record(output, {**record(), **outcome})
    return Written(Path(output), images, skipped)


def warn_of(skipped: list[Skipped]) -> list[Skipped]:
    if skipped:
        message = f"Skipped {len(skipped):,}. The first: {skipped[0].reason}"
        warnings.warn(message, SkippedWarning, stacklevel=3)
    return skipped


def _workload(source: Source | Images | Skipped) -> float:
    """About how many images a source holds, without reading it."""
    if isinstance(source, RawBin) and source.roi:
        with suppress(InputError):
            return source.store.size(source.roi) / _TYPICAL_IMAGE_BYTES
    return 0 if isinstance(source, RawBin | Skipped) else len(source.ids)
