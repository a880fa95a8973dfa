"""Polling for an answer must cost next to nothing when no answer comes."""

import asyncio
import socket

from computerd.rpc import polling


def polled_waits(state, count, *, answered):
    polled = 0
    for _ in range(count):
        if state.begin():
            polled += 1
            assert answered or not state.may_go_on()
    return polled


def test_a_slow_peer_is_seldom_polled_for_and_a_quick_one_always(monkeypatch):
    monkeypatch.setattr(polling, "POLL_SECONDS", 0)
    state = polling.Polling()
    assert polled_waits(state, 100, answered=True) == 100
    assert 10 <= polled_waits(state, 10_000, answered=False) <= 15
    polled_waits(state, polling.MOST_SKIPPED, answered=True)
    assert polled_waits(state, 100, answered=True) == 100


async def test_the_loop_rests_once_the_answer_has_come_or_is_overdue(monkeypatch):
    ours, theirs = socket.socketpair()
    wire, heard = polling.PollingWire(ours), asyncio.Queue()
    wire.when_readable(lambda: heard.put_nowait(wire.receive(16)))
    turns, turn = [], wire._turn
    monkeypatch.setattr(wire, "_turn", lambda: (turns.append(1), turn()))

    async def is_turning():
        await asyncio.sleep(0)
        turns.clear()
        await asyncio.sleep(0.002)
        return bool(turns)

    with theirs:
        monkeypatch.setattr(polling, "POLL_SECONDS", 600)
        wire.send([b"question"])
        assert await is_turning()
        theirs.send(b"answer")
        assert await heard.get() == b"answer"
        assert not await is_turning()

        monkeypatch.setattr(polling, "POLL_SECONDS", 0)
        wire.send([b"question"])
        assert not await is_turning()
        wire.close()
