"""Workers on a Dask cluster.

Each Dask thread hands its items to a child process, as a local run does. So a crash never costs a
Dask worker, and every thread of a worker has a core to itself.
"""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from imgphyto.batch.workers import WorkerDied, Workers
from imgphyto.records.errors import InputError

try:
    import distributed
except ImportError as error:
    raise InputError("Running on a scheduler needs Dask. Install imgphyto[cluster].") from error

_RECOUNT_S = 2


class ClusterPool:
    def __init__(self, function: bytes, scheduler: "str | distributed.Client") -> None:
        self._is_ours = isinstance(scheduler, str)
        self._client = _connect(scheduler) if isinstance(scheduler, str) else scheduler
        self._name = f"imgphyto-{uuid.uuid4().hex}"
        self._futures: set[distributed.Future] = set()
        self._threads, self._counted = 1, -float("inf")
        # The scheduler gives a plugin to each worker once, also to those that join later.
        self._client.register_plugin(_Plugin(function), name=self._name)
        self._client.register_plugin(_Cleaner(self._name, self._client.id), name=self._name)

    @property
    def size(self) -> int:
        if time.monotonic() > self._counted + _RECOUNT_S:
            self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._threads, 1)

    def submit(self, item: bytes) -> Callable[[], bytes]:
        future = self._client.submit(_call, self._name, item, pure=False)
        self._futures.add(future)
        return partial(self._collect, future)

    def close(self) -> None:
        # The scheduler may be what was lost.
        with suppress(Exception):
            self._client.cancel(list(self._futures))
            self._client.unregister_scheduler_plugin(self._name)
            self._client.unregister_worker_plugin(self._name)
        if self._is_ours:
            self._client.close()

    def _collect(self, future: distributed.Future) -> bytes:
        try:
            answer = future.result()
        except distributed.KilledWorker as error:
            raise WorkerDied("Several Dask workers were lost on the same item.") from error
        except distributed.CancelledError as error:
            raise ConnectionError(f"The scheduler dropped the run: {error}") from error
        self._futures.discard(future)
        return answer


class _Plugin(distributed.WorkerPlugin):
    def __init__(self, function: bytes) -> None:
        self.function = function

    def setup(self, worker: Any) -> None:
        self.workers = Workers(self.function)

    def teardown(self, worker: Any) -> None:
        self.workers.close()


class _Cleaner(distributed.SchedulerPlugin):
    """Frees the workers' memory when a client is killed before it can do so."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self.client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def _call(name: str, item: bytes) -> bytes:
    plugin: Any = distributed.get_worker().plugins[name]
    return plugin.workers.call(item)


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
