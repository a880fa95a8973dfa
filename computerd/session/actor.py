"""The queue through which a workspace does one thing at a time."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.session.attempt import Attempt


@dataclass(slots=True)
class Errand:
    run: Callable[[], Awaitable[None]]  # the next errand starts when this returns
    client: object  # who asked
    attempt: Attempt | None = None


class Actor:
    def __init__(self, max_waiting: int, on_idle: Callable[[], None]) -> None:
        self.errands: deque[Errand] = deque()  # the running one, then those that wait
        self.news = asyncio.Event()  # for a running errand that waits: set when it should think again
        self._max_waiting = max_waiting
        self._on_idle = on_idle
        self._task: asyncio.Task[None] | None = None

    @property
    def has_backlog(self) -> bool:
        return len(self.errands) > 1

    def attempts(self) -> list[Attempt]:
        return [errand.attempt for errand in self.errands if errand.attempt]

    def submit(self, errand: Errand) -> None:
        if len(self.errands) > self._max_waiting:
            waiting = f"{self._max_waiting} requests are already waiting (max_queued_evals)"
            raise ComputerdError("busy", f"the workspace is busy: {waiting}")
        self.errands.append(errand)
        self.news.set()
        self._task = self._task or asyncio.create_task(self._act())

    async def _act(self) -> None:
        while self.errands:
            try:
                await self.errands[0].run()
            except Exception as error:
                rpc.log_fault(error)
            self.errands.popleft()
            if self.errands:
                await asyncio.sleep(0)  # an errand that never had to wait would leave the loop no turn
        self._task = None
        self._on_idle()

    async def finished(self) -> None:
        while self._task:
            await asyncio.wait([self._task])
