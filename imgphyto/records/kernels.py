"""How the numba kernels are compiled."""

import multiprocessing
import sys
from collections.abc import Callable
from typing import Any

import numba
from numba import extending
from numba.core import event

# Cached on disk, so only the very first run compiles. Division follows IEEE and raises nothing,
# which lets loops vectorise.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy")

# For finite input only: the compiler may reorder sums and assume that nothing is NaN.
fast_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)

# An intrinsic is called without its first parameter, which numba's type hints do not say.
intrinsic: Callable[..., Any] = extending.intrinsic


class _CompileNotice(event.Listener):
    """Explains the first run's pause. Loading a cached kernel is not a compile event."""

    is_due = True

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith("imgphyto.")
        if self.is_due and is_ours and multiprocessing.parent_process() is None:
            self.is_due = False
            print("Compiling for this computer. That happens only once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
