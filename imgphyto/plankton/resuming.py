"""Plankton results in a run folder."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from imgphyto.batch.parts import Parts
from imgphyto.batch.run_folder import Outcome, Run, check_run_folder, open_run
from imgphyto.batch.runner import Scheduler
from imgphyto.batch.workers import WorkerDied
from imgphyto.io.ifcb_bin import BIN_NAME
from imgphyto.io.urls import Place
from imgphyto.plankton.crashes import around_crashes
from imgphyto.plankton.discovery import find_sources, is_path, nothing_found, pieces_of
from imgphyto.plankton.feature_store import FEATURES, FeatureStore, PackedFeatures
from imgphyto.plankton.measuring import Measured, Measurer
from imgphyto.plankton.sources import Images
from imgphyto.plankton.tasks import FILE_MISSING, ImageTask, stamp, tasks_of
from imgphyto.records.errors import InputError, Skipped

if TYPE_CHECKING:
    import pandas as pd

_TYPICAL_IMAGES_IN_A_BIN = 2000


@dataclass(frozen=True)
class Job:
    """How images become rows.

    A run folder stores the features too if `exact_columns` is given: those that the rows need in
    full precision. `make_frame` spares rows that stay in memory the way through Arrow, which for
    hundreds of columns takes longer than an image.
    """

    measurer: Measurer
    make_rows: Callable[[Measured], pa.Table]
    exact_columns: list[str] | None = None
    make_frame: Callable[[list[Measured]], "pd.DataFrame"] | None = None


def update_folder(
    job: Job,
    settings: Mapping[str, Any],
    inputs: list[Any],
    output: Place,
    workers: int | None,
    scheduler: Scheduler,
) -> Run:
    check_run_folder(output, inputs, [FEATURES])
    tasks, unusable = _find_tasks(inputs)
    with open_run(output, settings) as run:
        run.record["inputs"] = [str(item) for item in inputs if is_path(item)]
        run.skipped += unusable
        run.tally.failed += len(unusable)
        store = FeatureStore.of(job.measurer, run.parts.directory) if job.exact_columns else None
        stored = store.found() if store else []
        made = {part.name for part in run.parts.found() if part.settings == run.parts.settings}
        known = made | {name for name, _ in stored}
        tasks = [task for task in tasks if task.stamp != FILE_MISSING or task.name not in known]
        if store:
            tasks = _with_stored(tasks, store, stored, made)
        # A bin's name is unique, so its results stay true when some or all of its files go.
        tasks = run.plan(tasks, keeps=lambda part: bool(BIN_NAME.fullmatch(part.name)))
        work = _Work(job, run.parts, store)
        run.do(work, tasks, _rescue, unit="images", workers=workers, scheduler=scheduler)
        run.record["images"] = run.items
    return run


def _find_tasks(inputs: list[Any]) -> tuple[list[ImageTask], list[Skipped]]:
    tasks: list[ImageTask] = []
    unusable = []
    for source in find_sources(inputs):
        if isinstance(source, Skipped):
            unusable.append(source)
        else:
            tasks += tasks_of(source)
    if not tasks:
        raise InputError(unusable[0].reason) if unusable else nothing_found(inputs)
    return tasks, unusable


def _with_stored(
    tasks: list[ImageTask], store: FeatureStore, stored: list[tuple[str, str]], made: set[str]
) -> list[ImageTask]:
    """Mark the tasks that have features, and add the bins that have nothing else."""
    by_name = {task.name: task for task in tasks}
    gone = {}
    for name, its_stamp in stored:
        if name not in by_name:
            if BIN_NAME.fullmatch(name) and name not in made:
                gone[name] = ImageTask(name, its_stamp, _TYPICAL_IMAGES_IN_A_BIN, None, True)
        elif by_name[name].stamp == its_stamp:
            by_name[name] = replace(by_name[name], has_features=True)
        else:
            store.remove(name, its_stamp)
    return [*by_name.values(), *gone.values()]


@dataclass(frozen=True)
class _Work:
    job: Job
    parts: Parts
    store: FeatureStore | None

    def __call__(self, task: ImageTask) -> Outcome:
        if task.is_trial:
            self._rows(map(self.job.measurer, task.pieces or []))
            return Outcome(0, [])
        stored = self.store and task.has_features and self.store.read(task.name, task.stamp)
        if not stored:
            return self._from_images(task)
        rows, _ = self._rows(stored)
        self.parts.write(task.name, task.stamp, rows)
        return Outcome(len(rows), [], reused=True)

    def _from_images(self, task: ImageTask) -> Outcome:
        if task.source is None:
            return _failure(task, "has damaged features, and is no longer in the input.")
        packed = PackedFeatures(self.job.exact_columns or []) if self.store else None
        pieces = task.pieces or pieces_of(task.source)
        rows, skipped = self._rows(map(self.job.measurer, pieces), packed)
        if stamp(task.source) != task.stamp:
            return _failure(task, "changed while it was read. Run again to pick it up.")
        if self.store and packed and not skipped:
            self.store.write(task.name, task.stamp, packed)
        if len(rows) or not skipped:
            self.parts.write(task.name, task.stamp, rows, is_whole=not skipped)
        return Outcome(len(rows), skipped)

    def _rows(
        self, pieces: Iterable[Measured], packed: PackedFeatures | None = None
    ) -> tuple[pa.Table, list[Skipped]]:
        tables, skipped = [], []
        for measured in pieces:
            tables.append(self.job.make_rows(measured))
            skipped += measured.skipped
            if packed:
                packed.add(measured)
        return pa.concat_tables(tables), skipped


def _rescue(task: ImageTask, attempt: Callable[[ImageTask], Outcome]) -> Outcome:
    def survives(piece: Images | Skipped) -> Images | Skipped:
        attempt(replace(task, pieces=[piece], is_trial=True))
        return piece

    def safe(piece: Images | Skipped) -> Iterable[Images | Skipped]:
        try:
            return [survives(piece)]
        except WorkerDied:
            return around_crashes(piece, survives)

    try:
        whole = pieces_of(task.source) if task.source else []
        return attempt(replace(task, pieces=[part for piece in whole for part in safe(piece)]))
    except WorkerDied as death:
        return _failure(task, f"was passed over. {death}")


def _failure(task: ImageTask, cause: str) -> Outcome:
    ids = getattr(task.source, "ids", None)
    name = f"The group of images from {ids[0]} to {ids[-1]}" if ids else task.name
    return Outcome(0, [Skipped(ids[0] if ids else task.name, f"{name} {cause}")])
