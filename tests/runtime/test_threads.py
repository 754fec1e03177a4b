"""Work is shared between threads completely, in order, and without waiting on itself."""

import multiprocessing
import threading
import weakref

import numpy as np
import pytest

from pcctool.runtime import threads


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)


def meet():
    """Return only if three threads work at once."""
    barrier = threading.Barrier(3, timeout=60)
    assert sorted(threads.map_in_threads(lambda _: barrier.wait(), range(3))) == [0, 1, 2]


@pytest.mark.parametrize("count", [0, 1, 7, 1001])
def test_ranges_cover_every_item_once(count):
    def visit(start, stop, counts):
        counts[start:stop] += 1

    threads.in_threads(visit, count, counts := np.zeros(count), grain=2)
    assert (counts == 1).all()


def test_nested_calls_keep_their_order():
    table = threads.map_in_threads(lambda i: threads.map_in_threads(lambda j: 10 * i + j, range(10)), range(40))
    assert np.ravel(table).tolist() == list(range(400))


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_reaches_the_caller_from_any_thread(in_caller):
    barrier, caller = threading.Barrier(3, timeout=60), threading.current_thread()

    def work(item):
        if item < 3:
            barrier.wait()
            if (threading.current_thread() is caller) == in_caller:
                raise KeyError(item)

    with pytest.raises(KeyError):
        threads.map_in_threads(work, range(100))
    meet()


def test_an_inner_call_that_got_no_helper_keeps_nothing_alive():
    barrier = threading.Barrier(3, timeout=60)

    def inner(tile):
        threads.map_in_threads(tile.item, range(4))
        return weakref.ref(tile)

    def outer(_):
        barrier.wait()
        alive = inner(np.zeros(4))() is not None
        barrier.wait()
        return alive

    assert threads.map_in_threads(outer, range(3)) == [False] * 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_its_own_threads():
    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0
