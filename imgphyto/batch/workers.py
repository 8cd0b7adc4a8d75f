"""Child processes that hold a function and call it.

The usual process pools break as a whole when one process dies, cannot say which item it had, and
may not be started from a Dask worker. So each child here is a plain subprocess with two pipes.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from imgphyto.batch.threads import ONE_THREAD_VARIABLES, one_thread

# Tracking down one deadly image among thousands costs about a dozen.
_MOST_DEATHS_IN_A_ROW = 40
# Dask tells glibc to hand freed memory back at once, so each image would fault its arrays in anew.
# These are the values that glibc works its way up to by itself.
_KEEP_FREED_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


class WorkerDied(ChildProcessError):
    """An item killed two workers in turn, so it is not chance."""


class Workers:
    """One child for each thread that calls at the same time. What goes in and out is pickled."""

    def __init__(self, function: bytes) -> None:
        self._function = function
        self._idle: list[subprocess.Popen] = []
        self._living: set[subprocess.Popen] = set()
        self._deaths_in_a_row = 0
        self._closed = False
        self._lock = threading.Lock()

    def call(self, item: bytes) -> bytes:
        """Return the child's answer, for `unpack`."""
        for _ in range(2):
            child = self._take()
            if (answer := self._ask(child, item)) is not None:
                self._deaths_in_a_row = 0
                self._idle.append(child)
                return answer
        raise WorkerDied(f"A worker died twice on the same item ({_cause(child)}).")

    def start_one(self) -> None:
        self._idle.append(self._start())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            living = list(self._living)
        for child in living:
            child.kill()
        for child in living:
            child.wait()
        while self._idle:
            self._bury(self._idle.pop())

    def _take(self) -> subprocess.Popen:
        with suppress(IndexError):
            return self._idle.pop()
        return self._start()

    def _start(self) -> subprocess.Popen:
        path = os.pathsep.join(map(str, sys.path))
        for _ in range(3):
            with self._lock:
                if self._closed:
                    raise ChildProcessError("The run has ended.")
                child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ
                    | ONE_THREAD_VARIABLES
                    | _KEEP_FREED_MEMORY
                    | {"PYTHONPATH": path},
                    # Ctrl-C is for the parent: on POSIX, then on Windows.
                    process_group=0,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
                self._living.add(child)
            if (answer := self._ask(child, self._function)) is not None:
                unpack(answer)
                return child
        raise ChildProcessError(f"Workers die as they start ({_cause(child)}). Is memory short?")

    def _ask(self, child: subprocess.Popen, message: bytes) -> bytes | None:
        assert child.stdin and child.stdout
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            _send(message, child.stdin)
            return pickle.load(child.stdout)
        self._bury(child)
        self._deaths_in_a_row += 1
        if self._deaths_in_a_row > _MOST_DEATHS_IN_A_ROW + len(self._living):
            raise ChildProcessError(f"Workers die whatever they are given ({_cause(child)}).")
        return None

    def _bury(self, child: subprocess.Popen) -> None:
        # Leaving the block closes the pipes and waits.
        with suppress(OSError), child:
            child.kill()
        with self._lock:
            self._living.discard(child)


def unpack(answer: bytes) -> Any:
    """Return what the function returned, or raise what it raised."""
    error, result = pickle.loads(answer)
    if error is not None:
        raise error
    return result


def _cause(child: subprocess.Popen) -> str:
    code = child.returncode
    return (signal.strsignal(-code) if code < 0 else None) or f"exit code {code}"


def _send(message: bytes, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    """The child: the first message is the function, and each later one an item."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    functions: list[Any] = []

    def listen() -> None:
        # The pipe ends when the parent does, however it ends, and no orphan may go on writing.
        try:
            while True:
                messages.put(pickle.load(incoming))
        finally:
            os._exit(0)

    def answer(function: Any) -> None:
        message = messages.get()
        try:
            reply = cloudpickle.dumps((None, function(pickle.loads(message))))
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            reply = cloudpickle.dumps((error, None))
        _send(reply, outgoing)

    threading.Thread(target=listen, daemon=True).start()
    answer(functions.append)
    with one_thread():
        while functions:
            answer(functions[0])


if __name__ == "__main__":
    try:
        _serve()
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
    # A normal exit would wait for the listener's pipe.
    os._exit(1)
