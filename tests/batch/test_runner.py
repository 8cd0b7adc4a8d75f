import os
import time
from itertools import count, islice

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
