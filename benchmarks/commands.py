"""Every command and its Python function, on three sizes of input, beside a peer.

python -m benchmarks.commands [WORD...]

times those whose name holds one of the words, or all. A command's time includes its start-up; a
function and its peer have their libraries loaded.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from operator import truediv
from pathlib import Path

import imgphyto
from benchmarks.command_cases import (
    SIZES,
    awkward_cases,
    photo_cases,
    plankton_cases,
    spectra_cases,
)
from benchmarks.command_peers import FLOOR
from imgphyto.batch.threads import one_thread

_REPEAT_FOR_S = 1.0


def function_seconds(function):
    """The best of up to three calls, of which the first may load libraries and kernels."""
    times = []
    while len(times) < 3 and sum(times[1:]) < _REPEAT_FOR_S and sum(times) < 5 * _REPEAT_FOR_S:
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return min(times)


def command_seconds(case, folder):
    words = [*case.name.split(), *case.inputs]
    for option, value in case.with_output(folder).items():
        words += ["--no-report"] if value is False else [f"--{option.replace('_', '-')}", value]
    before = os.times()
    command = [sys.executable, "-m", "imgphyto", *map(str, words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def measure(case, folder):
    job, name = case.name.split()
    function = getattr(getattr(imgphyto, job), name)
    calls = [[item] for item in case.inputs] if case.loops else [case.inputs]
    ours = function_seconds(lambda: [function(*call, **case.with_output(folder)) for call in calls])
    peer = function_seconds(case.peer.run) / case.peer.share
    return ours, None if case.loops else command_seconds(case, folder), peer


def main(words):
    jobs, rows = (plankton_cases, photo_cases, spectra_cases), {}
    for cases in [partial(job, size=size) for size in SIZES for job in jobs] + [awkward_cases]:
        with tempfile.TemporaryDirectory() as folder:
            for case in cases(Path(folder)):
                if not words or any(word in case.name for word in words):
                    row = rows.setdefault((case.name, case.sizes, case.peer.name), [])
                    row.append(measure(case, Path(folder)))
    print("| Command | Inputs | Function, s | Command, s | Peer | Speed over the peer |")
    print("|---" * 6 + "|")
    for (name, sizes, peer), row in rows.items():
        ours, command, theirs = zip(*row, strict=True)
        if peer == FLOOR:
            against = f"*Floor: {_figures(1000 * seconds for seconds in theirs)} ms* |"
        else:
            against = f"{peer} | {_figures(map(truediv, theirs, ours))}"
        print(f"| `{name}` | {sizes} | {_figures(ours)} | {_figures(command)} | {against} |")


def _figures(values):
    return ", ".join(f"{value:.2g}" if value < 10 else f"{value:.0f}" for value in values if value)


if __name__ == "__main__":
    with one_thread():
        main(sys.argv[1:])
