"""The queue through which a workspace does one thing at a time.

An errand that has to wait long for its session's heap steps aside. Later errands for that session wait behind
it, and all others go ahead.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.session.attempt import Attempt
from computerd.tasks import Tasks

PATIENCE_SECONDS = 0.1
MAX_ASIDE = 8  # each may fill a heap


@dataclass(slots=True, eq=False)
class Errand:
    run: Callable[[], Awaitable[None]]  # the next errand starts when this returns
    client: object  # who asked
    sessions: frozenset[bytes]  # the families that it may touch
    attempt: Attempt | None = None
    is_aside: bool = False
    turn: "asyncio.Future[None] | None" = None  # set when it is ready to go on


def family(session: str) -> bytes:
    """The same for a session and its backups, which a restore or a deletion changes together."""
    return session.encode()[:180].partition(b"~")[0]


class Actor:
    def __init__(self, max_waiting: int, on_idle: Callable[[], None]) -> None:
        self.errands: deque[Errand] = deque()  # all that are unfinished, as they came
        self.running: Errand | None = None
        self.news = asyncio.Event()  # for a running errand that waits: set when it should think again
        self.max_waiting = max_waiting
        self._on_idle = on_idle
        self._is_acting = False
        self._tasks = Tasks()

    @property
    def has_backlog(self) -> bool:
        return len(self.errands) > 1 and any(each is not self.running for each in self._free_to_run())

    def attempts(self) -> list[Attempt]:
        return [errand.attempt for errand in self.errands if errand.attempt]

    def sessions_in_use(self) -> set[bytes]:
        begun = (each for each in self.errands if each.is_aside or each is self.running)
        return {session for errand in begun for session in errand.sessions}

    def submit(self, errand: Errand) -> None:
        if len(self.errands) > self.max_waiting:
            waiting = f"{self.max_waiting} requests are already waiting (max_queued_evals)"
            raise ComputerdError("busy", f"the workspace is busy: {waiting}")
        self.errands.append(errand)
        self.news.set()
        self._wake()

    def _wake(self) -> None:
        if not self._is_acting:
            self._is_acting = True
            self._tasks.spawn(self._act())

    def _free_to_run(self) -> Iterator[Errand]:
        held: set[bytes] = set()
        for errand in self.errands:
            if held.isdisjoint(errand.sessions) and (errand.turn or not errand.is_aside):
                yield errand
            else:
                held |= errand.sessions

    async def _act(self) -> None:
        """One task acts at a time. An errand that steps aside keeps its task, and gets the role back."""
        while errand := next(self._free_to_run(), None):
            self.running = errand
            if errand.turn:
                errand.turn.set_result(None)
                errand.is_aside, errand.turn = False, None
                return
            try:
                await errand.run()
            except Exception as error:
                rpc.log_fault(error)
            self.errands.remove(errand)
            self.running = None
            if self.errands:
                await asyncio.sleep(0)  # an errand that never had to wait would leave the loop no turn
        self._is_acting = False
        self._on_idle()

    async def wait(self, *events: "asyncio.Future[Any]") -> None:
        """For the running errand: wait for the first of these. If that takes long, others run meanwhile."""
        may_step_aside = sum(each.is_aside for each in self.errands) < MAX_ASIDE
        patience = PATIENCE_SECONDS if may_step_aside else None
        done, _ = await asyncio.wait(events, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        if done:
            return
        errand, self.running = self.running, None
        assert errand
        errand.is_aside, self._is_acting = True, False
        self._wake()
        await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
        errand.turn = turn = asyncio.get_running_loop().create_future()
        self.news.set()
        self._wake()
        await turn

    async def finished(self) -> None:
        while self.errands:
            await self._tasks.wait()
