"""The one batch runner: a function over many items, in order, on several cores."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar

import cv2
import loky
from threadpoolctl import threadpool_limits

from imgphyto.records.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Workers take a second to start, so a job that ends sooner than this never asks for them.
_ALONE_S = 0.3
_QUEUED_PER_WORKER = 3
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

_worker_function: Callable[[Any], Any]


def count_workers(workers: int | None) -> int:
    """Resolve the `workers` option. None means every core that this process may use."""
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    return workers or loky.cpu_count()


def run(
    function: Callable[[Item], Result], items: Iterable[Item], *, workers: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order.

    `function` travels to each worker once, so it may hold a model. Only a few items are taken
    ahead of the results, and each call gets one thread, so results do not depend on `workers`.
    """
    workers = count_workers(workers)
    remaining = iter(items)
    deadline = time.monotonic() + _ALONE_S
    with one_thread():
        for item in remaining:
            if workers > 1 and time.monotonic() > deadline:
                yield from _run_on_workers(function, chain([item], remaining), workers)
            else:
                yield function(item)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS, OpenMP and OpenCV to one thread."""
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(opencv_threads)


def _run_on_workers(
    function: Callable[[Item], Result], items: Iterator[Item], workers: int
) -> Iterator[Result]:
    # loky, unlike multiprocessing, works from notebooks and from scripts with no main guard.
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(function,), env=_ONE_THREAD
    )
    pending: deque[loky.Future] = deque()
    try:
        started = pool.submit(int)
        for item in items:
            if not started.done():
                yield function(item)
                continue
            pending.append(pool.submit(_call_in_worker, item))
            if len(pending) >= workers * _QUEUED_PER_WORKER:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    cv2.setNumThreads(1)


def _call_in_worker(item: Any) -> Any:
    return _worker_function(item)
