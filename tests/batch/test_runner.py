import os
import time
from itertools import count, islice

import pytest

from imgphyto.batch.runner import run


def test_results_come_in_order_from_workers_and_items_are_taken_lazily():
    def slow(number):
        time.sleep(0.02)
        return number, os.getpid()

    taken, seen = count(), []
    for number, process in islice(run(slow, taken, workers=2), 3000):
        seen.append(number)
        if process != os.getpid():
            break
    assert process != os.getpid()
    assert seen == list(range(len(seen)))
    assert next(taken) < len(seen) + 10


def test_a_worker_that_dies_once_costs_nothing_and_one_that_always_does_is_rescued(tmp_path):
    def square(number):
        if number == 1 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return os._exit(1) if number == 3 else number**2

    def rescue(number, attempt):
        return f"not {number}, but {attempt(10)}"

    results = run(square, range(5), workers=2, isolated=True, rescue=rescue)
    assert list(results) == [0, 1, 4, "not 3, but 100", 16]


def test_a_workers_printing_and_errors_arrive_unharmed():
    def chatty(number):
        print("noise")
        return 1 / number

    results = run(chatty, [2, 0], workers=1, isolated=True)
    assert next(results) == 0.5
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_the_function_travels_once():
    class Counting:
        journeys = 0

        def __call__(self, number):
            return number

        def __getstate__(self):
            Counting.journeys += 1
            return {}

    assert list(run(Counting(), range(20), workers=2, isolated=True)) == list(range(20))
    assert Counting.journeys == 1
