"""Bringing a run folder up to date: only what is new, changed or failed is done."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from imgphyto.batch.lock import sole_use
from imgphyto.batch.parts import EARLIER, RESULTS, Part, Parts, fingerprint
from imgphyto.batch.progress import progress_bar
from imgphyto.batch.runner import Rescue, Scheduler, run
from imgphyto.batch.tally import Tally
from imgphyto.io.atomic import DRAFT_PREFIX
from imgphyto.io.directory import Directory
from imgphyto.io.table_writer import run_record
from imgphyto.io.urls import Place, is_url
from imgphyto.records.errors import InputError, Skipped

_RECORD = "run.json"
# Someone who types one of these wants a table, and not a folder of that name.
_TABLE_SUFFIXES = (".tsv", ".txt", ".xlsx", ".xls", ".json", ".h5", ".mat", ".feather", ".gz")
# Outcomes are tiny, so a slow task need not hold up those behind it.
_QUEUED_PER_WORKER = 50


@dataclass(frozen=True, slots=True)
class Task:
    """The making of one part. `workload` is about how many items that takes."""

    name: str
    stamp: str
    workload: float


AnyTask = TypeVar("AnyTask", bound=Task)


class Outcome(NamedTuple):
    """`reused` means that stored features spared it reading its input."""

    items: int
    skipped: list[Skipped]
    reused: bool = False


@dataclass
class Run:
    """A run folder that this process holds. `record` becomes run.json.

    `follows_trouble` tells that the run before it died or had failures.
    """

    parts: Parts
    record: dict[str, Any]
    check_held: Callable[[], None]
    follows_trouble: bool
    tally: Tally = field(default_factory=Tally)
    items: int = 0
    skipped: list[Skipped] = field(default_factory=list)

    def plan(
        self,
        tasks: Sequence[AnyTask],
        *,
        keeps: Callable[[Part], bool] = lambda part: False,
        again: Container[str] = (),
    ) -> list[AnyTask]:
        """Set aside all that is out of date, and return the tasks that are left to do.

        `keeps` tells whether a part with these settings stays when no task has its name. The
        tasks named in `again` are done whatever the folder holds.
        """
        stamps = {task.name: task.stamp for task in tasks}
        current, outdated = set(), []
        for part in self.parts.found():
            if part.settings != self.parts.settings:
                outdated.append(part)
            elif part.name not in stamps and keeps(part):
                self.tally.kept += 1
            elif part.is_whole and stamps.get(part.name) == part.stamp and part.name not in again:
                current.add(part.name)
            else:
                outdated.append(part)
        self.parts.set_aside(outdated)
        self.tally.unchanged = len(current)
        self.tally.set_aside = sum(part.name not in stamps for part in outdated)
        self.parts.directory.write(_RECORD, run_record(self.record | {"finished": False}))
        return [task for task in tasks if task.name not in current]

    def do(
        self,
        work: Callable[[AnyTask], Outcome],
        tasks: Sequence[AnyTask],
        rescue: Rescue[AnyTask, Outcome],
        *,
        unit: str,
        workers: int | None,
        scheduler: Scheduler,
        is_short: bool = False,
    ) -> None:
        """Run `work`, which writes a task's part itself, where a crash cannot end this process.

        Only a job that `is_short`, in a folder that has seen no trouble, does not wait for that.
        """
        outcomes = run(
            work,
            tasks,
            workers=workers,
            scheduler=scheduler,
            rescue=rescue,
            isolated=self.follows_trouble or not is_short,
            ahead=_QUEUED_PER_WORKER,
        )
        total = sum(task.workload for task in tasks)
        with closing(outcomes), progress_bar(self.record["command"], total, unit) as advance:
            for task, outcome in zip(tasks, outcomes, strict=True):
                self.check_held()
                self.items += outcome.items
                self.skipped += outcome.skipped
                if outcome.skipped:
                    self.tally.failed += 1
                else:
                    self.tally.done += 1
                    self.tally.reused += outcome.reused
                advance(task.workload, outcome.items)


@contextmanager
def open_run(output: Place, settings: Mapping[str, Any]) -> Iterator[Run]:
    """Hold a run folder. `settings` has the `command`, and all that results depend on but input."""
    directory = Directory(output)
    with sole_use(directory) as check_held:
        before = _last_record(directory, settings["command"])
        if directory.is_local:
            Path(directory.place, RESULTS).mkdir(exist_ok=True)
            for draft in Path(directory.place).glob(f"{DRAFT_PREFIX}*"):
                draft.unlink(missing_ok=True)
        parts = Parts(directory, fingerprint(settings))
        if not before and len(directory.names(RESULTS)) > len(parts.found()):
            raise InputError(f"{output}/{RESULTS} holds other files. Choose another folder.")
        trouble = not before.get("finished", True) or bool(before.get("skipped"))
        held = Run(parts, {**settings, "settings_hash": parts.settings}, check_held, trouble)
        yield held
        check_held()
        # A cluster may have finished a task for a run that was killed.
        parts.set_aside(part for part in parts.found() if part.settings != parts.settings)
        skipped = [asdict(item) for item in held.skipped]
        outcome = {"finished": True, "parts": asdict(held.tally), "skipped": skipped}
        directory.write(_RECORD, run_record(held.record | outcome))


def check_run_folder(output: Place, inputs: Iterable[object], writes: Iterable[str] = ()) -> None:
    """Refuse a folder in which a run, which `writes` these names too, could touch its input."""
    is_folder = Path(output).is_dir()
    if not is_folder and (Path(output).suffix.lower() in _TABLE_SUFFIXES or Path(output).exists()):
        raise InputError(f"{output} must be a folder, or a table that ends in .csv or .parquet.")
    folder = _comparable(output)
    written = {folder / name for name in (RESULTS, EARLIER, _RECORD, *writes)}
    for source in inputs:
        if isinstance(source, str | Path):
            path = _comparable(source)
            if path == folder or not written.isdisjoint((path, *path.parents)):
                raise InputError(
                    f"Results in {output} could replace or mix with {source}. "
                    "Give the results their own folder."
                )


def _comparable(place: Place) -> Path:
    return Path(place) if is_url(place) else Path(place).resolve()


def _last_record(directory: Directory, command: str) -> dict[str, Any]:
    if (content := directory.read(_RECORD)) is None:
        return {}
    owner = "another command"
    with suppress(ValueError, KeyError, TypeError):
        record = json.loads(content)
        if (owner := record["command"]) == command:
            return record
    raise InputError(
        f"{directory.place} holds the results of {owner}. Give {command} its own folder."
    )
