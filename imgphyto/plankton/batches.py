"""Running a function over all images of an input, and gathering the rows that it makes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from imgphyto.batch.parts import RESULTS
from imgphyto.batch.progress import progress_bar
from imgphyto.batch.runner import Scheduler, count_workers, run
from imgphyto.batch.tally import Tally
from imgphyto.io.existing_outputs import check_table_output
from imgphyto.io.table_writer import names_a_table, table_writer, write_run_record
from imgphyto.io.urls import Place, is_url
from imgphyto.plankton.crashes import around_crashes
from imgphyto.plankton.discovery import (
    Inputs,
    as_list,
    find_sources,
    is_path,
    nothing_found,
    pieces_of,
)
from imgphyto.plankton.measuring import Measured, Measurer
from imgphyto.plankton.resuming import Job, update_folder
from imgphyto.plankton.sources import Images, Source, workload
from imgphyto.records.errors import InputError, Skipped, warn_of
from imgphyto.report.results import Report, page_path

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")
Piece = Images | Skipped

# With this many images, waiting for workers costs little, and then no crash can end the run.
_ISOLATED_FROM_IMAGES = 4000


@dataclass(frozen=True)
class Written:
    """What a batch wrote to `output`, and what it had to leave out.

    In a run folder, `images` counts only this run's, and `parts` tells what became of the rest.
    """

    output: Place
    images: int
    skipped: list[Skipped]
    parts: Tally | None = None
    report: Path | None = None


def over_images(
    function: Callable[[Piece], Result],
    sources: Callable[[], Iterable[Source | Piece]],
    workers: int | None,
    scheduler: Scheduler = None,
) -> Iterator[Result]:
    """Apply `function` to pieces of the sources, which are listed twice and never held."""
    steps: deque[tuple[float, float]] = deque()

    def pieces() -> Iterator[Piece]:
        for source in sources():
            parts = pieces_of(source)
            share = workload(source) / len(parts)
            steps.extend((share, workload(part)) for part in parts)
            yield from parts

    total = sum(map(workload, sources()))
    outcomes = run(
        partial(_as_list, function),
        pieces(),
        workers=workers,
        scheduler=scheduler,
        rescue=_rescue,
        isolated=total >= _ISOLATED_FROM_IMAGES and count_workers(workers) > 1,
    )
    with progress_bar("Measuring", total, "images") as advance:
        for results in outcomes:
            advance(*steps.popleft())
            yield from results


def tabulate(
    job: Job,
    settings: Callable[[], Mapping[str, Any]],
    inputs: Inputs,
    output: Place | None,
    workers: int | None,
    scheduler: Scheduler,
    report: Report,
) -> "pd.DataFrame | Written":
    """Return the rows as a DataFrame or, in constant memory, write them to `output`.

    `settings` gives the command and all else that the rows depend on.
    """
    items = as_list(inputs)
    is_local_folder = output is not None and not is_url(output) and not names_a_table(output)
    page = page_path(report, output if is_local_folder else None, *items)
    if page and is_url(output):
        raise InputError(f"A page is made from results on a disk, and {output} is not.")
    results = _tabulate(job, settings, items, output, workers, scheduler)
    if page and not (report is True and _is_current(page, results)):
        from imgphyto.plankton.pages.run_page import write_run_page

        write_run_page(page, results, items, workers)
    return replace(results, report=page) if isinstance(results, Written) else results


def _is_current(page: Path, written: Any) -> bool:
    """Tell whether a run folder's page is newer than its results, so that idle runs stay quick."""
    parts = Path(written.output, RESULTS)
    is_newer = page.exists() and page.stat().st_mtime_ns > parts.stat().st_mtime_ns
    return is_newer and not written.parts.done and not written.skipped


def _tabulate(
    job: Job,
    settings: Callable[[], Mapping[str, Any]],
    items: list[Any],
    output: Place | None,
    workers: int | None,
    scheduler: Scheduler,
) -> "pd.DataFrame | Written":
    skipped: list[Skipped] = []

    def each(convert: Callable[[Measured], Result]) -> Iterator[Result]:
        found = images = 0
        work, sources = partial(_rows, job.measurer, convert), partial(find_sources, items)
        for rows, count, left_out in over_images(work, sources, workers, scheduler):
            skipped.extend(left_out)
            found, images = found + 1, images + count
            yield rows
        if not found:
            raise nothing_found(items)
        if skipped and not images:
            others = f" {len(skipped) - 1:,} more failed too." if len(skipped) > 1 else ""
            raise InputError(skipped[0].reason + others)

    if output is None:
        if job.make_frame:
            frame = job.make_frame(list(each(lambda measured: measured)))
        else:
            frame = pa.concat_tables(each(job.make_rows)).to_pandas()
        frame.attrs["skipped"] = warn_of(skipped)
        return frame
    output = output if is_url(output) else Path(output)
    if not names_a_table(output):
        done = update_folder(job, settings(), items, output, workers, scheduler)
        return Written(output, done.items, warn_of(done.skipped), done.tally)
    check_table_output(output)
    images = 0
    with table_writer(output) as append:
        for table in each(job.make_rows):
            append(table)
            images += len(table)
    paths = [str(item) for item in items if is_path(item)]
    outcome = {"inputs": paths, "images": images, "skipped": [asdict(item) for item in skipped]}
    write_run_record(output, {**settings(), **outcome})
    return Written(output, images, warn_of(skipped))


def _rows(
    measurer: Measurer, convert: Callable[[Measured], Result], piece: Piece
) -> tuple[Result, int, list[Skipped]]:
    measured = measurer(piece)
    return convert(measured), len(measured.ids), measured.skipped


def _as_list(function: Callable[[Piece], Result], piece: Piece) -> list[Result]:
    return [function(piece)]


def _rescue(piece: Piece, attempt: Callable[[Piece], list[Result]]) -> list[Result]:
    return [result for results in around_crashes(piece, attempt) for result in results]
