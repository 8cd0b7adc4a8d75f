"""The one batch runner: a function over many items, in order, on several cores or a cluster."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import cloudpickle

from imgphyto.batch.threads import one_thread
from imgphyto.batch.workers import WorkerDied, Workers, unpack
from imgphyto.records.errors import InputError

if TYPE_CHECKING:
    import distributed

    from imgphyto.batch.cluster import ClusterPool

Item = TypeVar("Item")
Result = TypeVar("Result")
# A Dask scheduler's address, or a client that is connected to one.
Scheduler: TypeAlias = "str | distributed.Client | None"
# Makes a result for an item that kills workers. It gets the item, and a way to try others on one.
Rescue = Callable[[Item, Callable[[Item], Result]], Result]

# Workers take a second to start, so a job that ends sooner than this never asks for them.
_ALONE_S = 0.3


def count_workers(workers: int | None) -> int:
    """Resolve the `workers` option. None means every core that this process may use."""
    if workers is None:
        import loky

        return loky.cpu_count()
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    return workers


def run(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    scheduler: Scheduler = None,
    rescue: Rescue[Item, Result] | None = None,
    isolated: bool = False,
    ahead: int = 3,
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item, in order.

    `function` travels to each worker once, so it may hold a model. Only `ahead` items a worker are
    taken before their results, and each call gets one thread, so results do not depend on
    `workers`. A worker that dies is replaced and its item tried again; an item that kills that one
    too goes to `rescue`. This process works as well until workers are ready, unless `isolated`.
    """
    if workers is not None:
        count_workers(workers)
    remaining = iter(items)
    deadline = time.monotonic() + _ALONE_S
    here = not isolated and scheduler is None
    with one_thread():
        for item in remaining:
            if here and (time.monotonic() < deadline or (workers := count_workers(workers)) == 1):
                yield function(item)
                continue
            remaining = chain([item], remaining)
            with closing(_open_pool(cloudpickle.dumps(function), workers, scheduler)) as pool:
                if here and isinstance(pool, _LocalPool):
                    yield from map(function, pool.until_ready(remaining))
                yield from _in_order(pool, remaining, rescue, ahead)
            return


class _LocalPool:
    def __init__(self, function: bytes, size: int) -> None:
        self.size = size
        self._workers, self._threads = Workers(function), ThreadPoolExecutor(size)

    def until_ready(self, items: Iterator[Item]) -> Iterator[Item]:
        """Start the workers, and yield items until the first of them can take over."""
        starts = [self._threads.submit(self._workers.start_one) for _ in range(self.size)]
        for item in items:
            yield item
            if any(start.done() for start in starts):
                return

    def submit(self, item: bytes) -> Callable[[], bytes]:
        return self._threads.submit(self._workers.call, item).result

    def close(self) -> None:
        self._workers.close()
        self._threads.shutdown(cancel_futures=True)


def _open_pool(
    function: bytes, workers: int | None, scheduler: Scheduler
) -> "_LocalPool | ClusterPool":
    if scheduler is None:
        return _LocalPool(function, count_workers(workers))
    from imgphyto.batch.cluster import ClusterPool

    return ClusterPool(function, scheduler)


def _in_order(
    pool: "_LocalPool | ClusterPool",
    items: Iterator[Item],
    rescue: Rescue[Item, Result] | None,
    ahead: int,
) -> Iterator[Result]:
    def attempt(item: Item) -> Result:
        return unpack(pool.submit(cloudpickle.dumps(item))())

    def collect(item: Item, answer: Callable[[], bytes]) -> Result:
        try:
            return unpack(answer())
        except WorkerDied:
            if rescue is None:
                raise
        return rescue(item, attempt)

    pending: deque[tuple[Item, Callable[[], bytes]]] = deque()
    for item in items:
        pending.append((item, pool.submit(cloudpickle.dumps(item))))
        if len(pending) >= pool.size * ahead:
            yield collect(*pending.popleft())
    while pending:
        yield collect(*pending.popleft())
