import _thread
import threading
import time

import numpy as np
import pytest

from dfresearch.threads import run_in_threads


def test_results_come_in_order_though_later_ones_finish_first():
    def work(k):
        time.sleep(0.002 * (9 - k))
        return k

    assert list(run_in_threads(work, range(10), 4)) == list(range(10))


def test_the_first_error_is_raised_after_the_results_before_it():
    before, results = set(threading.enumerate()), []
    with pytest.raises(IndexError, match="string"):
        results.extend(run_in_threads("abc".__getitem__, range(1000), 3))
    assert results == [*"abc"] and set(threading.enumerate()) <= before


def test_an_interrupt_at_any_moment_ends_the_work():
    for moment in np.random.default_rng(0).integers(3000, size=50):
        calls = []

        def work(k, calls=calls, moment=moment):
            calls.append(k)
            if k == moment:
                _thread.interrupt_main()
            time.sleep(0.001 * (k > moment))

        with pytest.raises(KeyboardInterrupt):
            list(run_in_threads(work, range(20_000), 2))
        assert len(calls) < 20_000
