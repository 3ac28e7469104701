"""Ctrl-C stops the threads, at whatever moment it comes."""

import _thread
import threading
import time

import pytest

from gibbspost.sampling.runtime import workers


@pytest.mark.parametrize("interrupted", [0, 1])
def test_ctrl_c_while_a_thread_starts_leaves_no_work_running(monkeypatch, interrupted):
    running = set()
    threads = []
    start = threading.Thread.start

    def interrupted_start(thread):
        start(thread)
        if thread.name.startswith("gibbspost"):
            threads.append(thread)
            if len(threads) > interrupted:
                time.sleep(0.05)  # The thread has time to take up any work that waits.
                raise KeyboardInterrupt

    def work(item):
        running.add(item)
        time.sleep(0.3 * (item + 1))
        running.remove(item)

    monkeypatch.setattr(workers, "core_count", lambda: 2)
    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    with pytest.raises(KeyboardInterrupt), workers.workers() as team:
        team.map(work, [0, 1])
    assert not running
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()


def test_a_ctrl_c_that_wakes_no_thread_is_still_noticed(keyboard):
    """Such is a signal that comes just before the main thread begins to wait."""
    stopped = []

    def work(team):
        time.sleep(0.1)
        _thread.interrupt_main()
        deadline = time.monotonic() + 30
        stop = team.placement().stop
        while not stop[0] and time.monotonic() < deadline:
            time.sleep(0.01)
        stopped.append(bool(stop[0]))

    with pytest.raises(KeyboardInterrupt), workers.workers() as team:
        team.map(work, [team])
    assert stopped == [True]
