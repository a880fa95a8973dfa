"""The threads on which plain host functions run."""

import asyncio
import threading

import pytest

from computerd.hosts import threads


@pytest.fixture(autouse=True)
def no_threads_yet(monkeypatch):
    monkeypatch.setattr(threads, "_threads", threads._Threads())


async def test_calls_of_one_burst_can_wait_for_each_other():
    barrier = threading.Barrier(20, timeout=20)
    places = await asyncio.gather(*(threads.in_thread(barrier.wait) for _ in range(20)))
    assert sorted(places) == list(range(20))


async def test_a_call_that_got_no_thread_does_not_run_later(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    ran = []
    with monkeypatch.context() as exhausted, pytest.raises(RuntimeError):
        exhausted.setattr(threading.Thread, "start", refuse)
        await threads.in_thread(ran.append, "failed")
    await threads.in_thread(ran.append, "next")
    assert ran == ["next"]
