import threading
from collections import Counter

import pytest

from parcelflow.model.clock import EPOCH
from parcelflow.model.files import File
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.crew import Crew


def small(count):
    return [Attempt(None, File(f"/{number}", 10, None, EPOCH, {})) for number in range(count)]


def test_busy_threads_work_on_every_file_once():
    seen = []
    with Crew(4) as crew:
        crew.share(small(3000), lambda attempt: seen.append((attempt.file.lfn, sum(range(2000)))))
    assert Counter(lfn for lfn, _ in seen) == {f"/{number}": 1 for number in range(3000)}


def test_small_files_that_wait_for_storage_have_every_thread():
    together, met = threading.Barrier(4, timeout=30), []
    with Crew(4) as crew:
        crew.share(small(40), lambda _: met.append(together.wait()))
    assert len(met) == 40


def test_a_fault_is_raised_and_ends_the_work():
    started, raised = [], threading.Event()

    def work(attempt):
        started.append(attempt)
        if attempt.file.lfn == "/0":
            raise MemoryError
        raised.wait(30)

    with Crew(4) as crew:
        with pytest.raises(MemoryError):
            crew.share(small(100), work)
        raised.set()
    assert len(started) <= 4
