"""An open workspace: its database, its sessions' heaps, and the actor that takes their work in turn."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from computerd import rpc
from computerd.config import Config
from computerd.errors import ComputerdError
from computerd.pool.pool import IsolatePool
from computerd.rpc.pace import Pace
from computerd.server.peer import Peer
from computerd.session.heap import Heap
from computerd.store import log
from computerd.store.attempts import ActedTimers
from computerd.store.database import Database
from computerd.store.files import transfers

T = TypeVar("T")
NOT_READING = "its client has stopped reading answers"
UNFINISHED_ANSWERS = 2  # beyond so many that are still being put together, no job starts
DRAINING_PATIENCE_SECONDS = 2


class Job(Protocol):
    peer: Peer

    async def run(self) -> None:
        """Raises nothing. The next job starts when this returns."""


@dataclass(slots=True)
class Session:
    tip: log.Tip
    heap: Heap
    epoch: int
    timers: ActedTimers  # since its last cell. One that stopped an attempt counts as spent too


class Workspace:
    def __init__(
        self,
        name: str,
        path: Path,
        config: Config,
        pool: IsolatePool,
        pace: Pace,
        admitted: "asyncio.Future[None]",
    ) -> None:
        self.name = name
        self.config = config
        self.pool = pool
        self.pace = pace
        self.admitted = admitted  # its file may be opened
        self.database = Database(path, admitted, transfers.sweep, config.limits.max_workspace_bytes)
        self.database.on_large_commit = pace.charge_stall
        self.sessions: dict[str, Session] = {}
        self.jobs: list[Job] = []  # the running one, then those that wait
        self.users = 0  # whoever must find it still open later
        self.last_used = time.monotonic()
        self._queue: asyncio.Queue[Job] = asyncio.Queue(config.limits.max_queued_evals)
        self._actor = asyncio.create_task(self._act())

    @property
    def idle(self) -> bool:
        return not self.jobs and not self.users and self.database.idle

    @property
    def free_bytes(self) -> int:
        return self.config.limits.max_workspace_bytes - self.database.used_bytes

    def require_room(self) -> None:
        if self.free_bytes <= 0:
            limit = f"max_workspace_bytes is {self.config.limits.max_workspace_bytes}"
            raise ComputerdError("full", f"the workspace is full ({limit}): delete files or sessions")

    def submit(self, job: Job) -> None:
        try:
            self._queue.put_nowait(job)
        except asyncio.QueueFull:
            waiting = f"{self._queue.maxsize} requests are already waiting (max_queued_evals)"
            raise ComputerdError("busy", f"the workspace is busy: {waiting}") from None
        self.jobs.append(job)

    def in_turn(self, work: Callable[[], Awaitable[T]], peer: Peer) -> "asyncio.Future[T]":
        """Let the actor do `work`, between evals. It happens even if the future is cancelled."""
        job = _Errand(work, peer, asyncio.get_running_loop().create_future())
        self.submit(job)
        return job.result

    async def _act(self) -> None:
        while True:
            job = await self._queue.get()
            try:
                if self.pace.answers.length > UNFINISHED_ANSWERS:
                    async with self.pace.answers:
                        pass
                if self.pace.must_rest:
                    await self.pace.rest()
                await job.run()
            except Exception as error:
                rpc.log_fault(error)
            del self.jobs[0], job
            self.last_used = time.monotonic()

    async def has_room_for(self, peer: Peer, give_up: Callable[[], object] = lambda: False) -> bool:
        """Wait for a client that is behind with its reading, but not for long if that holds up others."""

        def is_in_the_way() -> bool:
            if self.pace.draining:
                return peer.seconds_behind > DRAINING_PATIENCE_SECONDS
            others_wait = (job.peer is not peer for job in self.jobs)
            return peer.seconds_behind * 1000 > self.config.limits.call_timeout_ms and any(others_wait)

        await peer.caught_up(lambda: give_up() or is_in_the_way())
        return not peer.seconds_behind

    async def session(self, name: str) -> Session:
        """For the actor only. A heap that ran ahead of a failed commit is dropped here."""
        session = self.sessions.get(name)
        if session is None or session.epoch != self.database.epoch:
            self.forget(name)
            tip = await self.database.run(lambda db: log.tip(db, name), durable=False, brief=True)
            timers = ActedTimers()
            if tip.cells:
                timers = await self.database.run(
                    lambda db: log.acted_timers(db, name, tip.cells), durable=False
                )
            heap = Heap(name, self.database, self.pool, self.pace)
            session = self.sessions[name] = Session(tip, heap, self.database.epoch, timers)
        return session

    def forget(self, name: str) -> None:
        """Drop what is cached of a session. Its log stays."""
        if session := self.sessions.pop(name, None):
            session.heap.drop()

    async def close(self) -> None:
        """Finish what has been accepted, then let go of the file and the isolates."""
        while self.jobs:
            await asyncio.sleep(0.005)
        self._actor.cancel()
        for name in list(self.sessions):
            self.forget(name)
        await self.database.close()


class _Errand(Generic[T]):
    def __init__(self, work: Callable[[], Awaitable[T]], peer: Peer, result: "asyncio.Future[T]") -> None:
        self.peer = peer
        self._work = work
        self.result = result

    async def run(self) -> None:
        try:
            value = await self._work()
        except Exception as error:
            if not self.result.cancelled():
                self.result.set_exception(error)
        else:
            if not self.result.cancelled():
                self.result.set_result(value)
