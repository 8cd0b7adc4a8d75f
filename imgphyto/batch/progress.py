"""Progress on standard error: a bar on a terminal or in a notebook, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

# A job that ends sooner than this shows nothing.
_QUIET_S = 0.5
_BETWEEN_LINES_S = 30


@contextmanager
def progress_bar(description: str, total: float, unit: str = "") -> Iterator[Callable[..., None]]:
    """Yield `advance(work, count)`.

    `work` is in the units of `total`, which may be an estimate, and gives the time left. `count`
    is how many of `unit` that really was, if it differs, and gives the rate.
    """
    started = time.monotonic()
    worked = counted = 0.0
    show: Callable[[float, str], None] | None = None

    def advance(work: float, count: float | None = None) -> None:
        nonlocal worked, counted, show
        worked, counted = worked + work, counted + (work if count is None else count)
        if (elapsed := time.monotonic() - started) < _QUIET_S or not worked:
            return
        show = show or _display(description, started, stack)
        share = worked / max(total, worked)
        left = timedelta(seconds=round(elapsed * (1 - share) / share))
        done = f"{counted:,.0f} {unit}".strip()
        show(share, f"{share:.0%}, {done}, {counted / elapsed:,.1f} a second, {left} left")

    with ExitStack() as stack:
        yield advance


def _display(description: str, started: float, stack: ExitStack) -> Callable[[float, str], None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        columns = (description, BarColumn(20), "{task.description}")
        bar = stack.enter_context(Progress(*columns, console=console, transient=True))
        task = bar.add_task("", total=1)
        return lambda share, text: bar.update(task, completed=share, description=text)

    last_line = started

    def log(_share: float, text: str) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _BETWEEN_LINES_S:
            last_line = time.monotonic()
            now = time.strftime("%Y-%m-%d %H:%M:%S")
            print(f"{now} {description}: {text}", file=sys.stderr, flush=True)

    return log
