"""Deadlines and pauses of a real workspace with real isolates, on a clock that the test moves."""

import asyncio
import gc
import math

import pytest

from computerd import rpc
from computerd.calls.grants import Grants
from computerd.config import Config, Isolates
from computerd.ownership import Lease
from computerd.pool.pool import IsolatePool
from computerd.protocol import values
from computerd.session import heap
from computerd.session.attempt import Attempt, RunRequest
from computerd.session.workspace import Workspace
from tests.clocks import ManualClock
from tests.production.promises import eventually

MINUTE = 60
SPIN = "n++; console.log(); for (;;);"


class CountingPool(IsolatePool):
    checkpoints = 0

    def fork(self, parent, *, parked=False):
        self.checkpoints += parked
        return super().fork(parent, parked=parked)


class Rig:
    def __init__(self, folder):
        config, admitted = Config(isolates=Isolates(spares=0)), asyncio.Future()
        admitted.set_result(None)
        self.clock, self.pool = ManualClock(), CountingPool(config, folder)
        lease = Lease("w", folder / "w.db")
        self.workspace = Workspace(
            lease, lease.path, config.limits, self.pool, self.clock, admitted, lambda: None
        )
        self.workspace.database.may_create = True

    def submit(self, source, on_log=None):
        """Gives a future of the answer. The cell has a minute."""
        request = RunRequest(
            "main", source, MINUTE * 1000, Grants("w", False, {}, {}, containers=None), on_log=on_log
        )
        answer = asyncio.Future()

        async def prepare():
            return True

        self.workspace.submit(Attempt(request, self.clock, answer.set_result), self, prepare)
        return answer

    def spin(self):
        """Gives an event that is set once the cell runs, and its answer."""
        began = asyncio.Event()
        return began, self.submit(SPIN, lambda _: began.set())

    async def outcome(self, answer):
        async with asyncio.timeout(20):
            outcome = (await answer).outcome
            await self.workspace.actor.finished()
        return outcome

    async def value(self, source):
        outcome = await self.outcome(self.submit(source))
        assert outcome.error is None
        return values.to_python(outcome.value) if outcome.value else None

    @property
    def pids(self):
        return self.workspace.sessions["main"].pids()


@pytest.fixture
async def rig(tmp_path):
    gc.disable()  # as in the daemon: the database's thread must not free pycapnp's objects
    try:
        async with rpc.running():
            rig = Rig(tmp_path)
            try:
                await rig.pool.zygote()
                yield rig
            finally:
                await rig.pool.close()  # first, since it ends a cell that still spins
                await rig.workspace.close()
                gc.collect()
    finally:
        gc.enable()


async def test_a_cells_deadline_counts_from_its_turn_and_ends_with_it(rig):
    await rig.value("let n = 0")
    spinners = [rig.spin(), rig.spin()]  # the second waits a whole timeout for its turn
    for began, answer in spinners:
        async with asyncio.timeout(20):
            await began.wait()
        isolate = rig.pool.isolates[rig.pids[0]]
        rig.clock.advance(MINUTE - 0.5)
        assert isolate.alive
        rig.clock.advance(0.5)
        assert not isolate.alive
        error = (await answer).outcome.error
        assert error.kind == "timeout" and "60000 ms" in error.message

    assert await rig.value("n") == 0
    isolate = rig.pool.isolates[rig.pids[0]]
    rig.clock.advance(10 * MINUTE)
    assert isolate.alive and rig.clock.alarms == []


async def test_a_checkpoint_waits_for_a_pause_unless_a_rollback_is_likely(rig, monkeypatch):
    # What a replay would cost is measured in real time. Here it is always worth a fork, and never urgent.
    monkeypatch.setattr(heap, "MIN_CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(heap, "URGENT_CHECKPOINT_SECONDS", math.inf)
    await rig.value("let n = 0")
    for _ in range(12):
        rig.clock.advance(heap.PAUSE_SECONDS / 4)
        await rig.value("n++")
    assert rig.pool.checkpoints == 0

    rig.clock.advance(2 * heap.PAUSE_SECONDS)
    assert rig.pool.checkpoints == 1
    await eventually(lambda: len(rig.pids) == 2)
    rig.clock.advance(MINUTE)
    assert rig.pool.checkpoints == 1

    await rig.value("n++")
    began, answer = rig.spin()
    await began.wait()
    rig.clock.advance(MINUTE / 2)  # a long cell is no pause
    assert rig.pool.checkpoints == 1
    rig.clock.advance(MINUTE)
    assert (await rig.outcome(answer)).error.kind == "timeout"

    assert await rig.value("n") == 13
    assert rig.pool.checkpoints == 3  # one after the rollback's replay, and one after that cell
