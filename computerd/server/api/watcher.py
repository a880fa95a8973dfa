"""A client's `Watcher`. One call is outstanding at a time, so a slow one holds up nothing."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.pool.transcript import LogEntry
from computerd.server.api import fields
from computerd.server.routing import Fence
from computerd.tasks import Tasks

LAST_REPORT_SECONDS = 5


class Watcher:
    def __init__(self, capability: rpc.Capability, tasks: Tasks, fence: Fence | None) -> None:
        self._fence = fence
        self._capability = capability
        self._tasks = tasks
        self._unsent: list[LogEntry] = []
        self._progress: tuple[int, int] | None = None
        self._sending: asyncio.Task[None] | None = None
        self._is_reporting = False
        self._closed = False

    def log(self, entry: LogEntry) -> None:
        self._unsent.append(entry)
        self._wake()

    def replaying(self, done: int, total: int) -> None:
        self._progress = done, total
        self._wake()

    def close(self) -> None:
        """The outcome repeats the logs but not a replay, so a busy client gets time to take that report."""
        self._closed, self._unsent, self._progress = True, [], None
        if self._sending and self._is_reporting:
            asyncio.get_running_loop().call_later(LAST_REPORT_SECONDS, self._sending.cancel)
        elif self._sending:
            self._sending.cancel()

    def _wake(self) -> None:
        if self._sending is None and not self._closed:
            self._sending = self._tasks.spawn(self._send())

    async def _send(self) -> None:
        while self._unsent or self._progress:
            if self._fence:
                try:
                    await self._fence()
                except ComputerdError:
                    self._closed = True
                    return
            with contextlib.suppress(rpc.RpcError):
                self._is_reporting = self._progress is not None
                if self._progress:
                    (done, total), self._progress = self._progress, None
                    await self._capability.replaying(done=done, total=total)
                else:
                    entries, self._unsent = self._unsent, []
                    params = {"entries": fields.log_entries(entries)}
                    await (await rpc.send_long(self._capability, "logs", params))
        self._sending = None


@contextlib.contextmanager
def watching_replay(
    capability: rpc.Capability, tasks: Tasks, fence: Fence | None
) -> Iterator[Callable[[int, int], None] | None]:
    if capability is None:
        yield None
    else:
        with contextlib.closing(Watcher(capability, tasks, fence)) as watcher:
            yield watcher.replaying
