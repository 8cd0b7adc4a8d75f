"""One run at a time in a run folder. A run that is killed never leaves the folder locked."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import filelock

from imgphyto.io.directory import Directory
from imgphyto.records.errors import InputError

LOCK_FILE = ".lock"
_RENEWAL_S = 5.0
_RENEWALS_MISSED = 4


@contextmanager
def sole_use(directory: Directory) -> Iterator[Callable[[], None]]:
    """Hold the folder. Yields a check that raises if another run has since taken it."""
    if not directory.is_local:
        with _lease(directory) as check:
            yield check
        return
    Path(directory.place).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(Path(directory.place, LOCK_FILE))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise _in_use(directory) from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _lease(directory: Directory) -> Iterator[Callable[[], None]]:
    """Object stores have no locks, so the holder keeps changing a file. No clocks need agree."""
    ours = uuid.uuid4().hex.encode()
    ended, lost = threading.Event(), threading.Event()

    def is_ours() -> bool:
        return (directory.read(LOCK_FILE) or b"").startswith(ours)

    def renew() -> None:
        for renewal in count():
            if ended.wait(_RENEWAL_S):
                return
            with suppress(OSError):
                if not is_ours():
                    return lost.set()
                directory.write(LOCK_FILE, b"%s %d" % (ours, renewal))

    def check() -> None:
        if lost.is_set():
            raise _in_use(directory)

    if not directory.create(LOCK_FILE, ours):
        _wait_until_abandoned(directory)
        directory.write(LOCK_FILE, ours)
        # Of two runs that take over together, the later one wins.
        time.sleep(_RENEWAL_S / 5)
        if not is_ours():
            raise _in_use(directory)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield check
    finally:
        ended.set()
        renewer.join()
        if is_ours():
            directory.remove(LOCK_FILE)


def _wait_until_abandoned(directory: Directory) -> None:
    seen = directory.read(LOCK_FILE)
    for _ in range(_RENEWALS_MISSED):
        time.sleep(_RENEWAL_S)
        if directory.read(LOCK_FILE) not in (seen, None):
            raise _in_use(directory)


def _in_use(directory: Directory) -> InputError:
    return InputError(f"Another run is using {directory.place}. Run again when it has ended.")
