"""The output of one execution, gathered from its isolate's control socket."""

import asyncio
import contextlib

from computerd import rpc
from computerd.protocol import control, records
from computerd.rpc import paced
from computerd.rpc.pace import Pace
from computerd.server.api import fields


class Watcher:
    """A client's `Watcher`. One call is outstanding at a time, so a slow one holds up nothing."""

    def __init__(self, capability: rpc.Capability, pace: Pace) -> None:
        self._capability = capability
        self._pace = pace
        self._unsent: list[tuple[int, str]] = []
        self._progress: tuple[int, int] | None = None
        self._sending: asyncio.Task[None] | None = None

    def log(self, entry: tuple[int, str]) -> None:
        self._unsent.append(entry)
        self._wake()

    def replaying(self, done: int, total: int) -> None:
        self._progress = done, total
        self._wake()

    def close(self) -> None:
        if self._sending:
            self._sending.cancel()

    def _wake(self) -> None:
        if self._sending is None:
            self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._unsent or self._progress:
            with contextlib.suppress(rpc.RpcError):
                if self._progress:
                    (done, total), self._progress = self._progress, None
                    await self._capability.replaying(done=done, total=total)
                else:
                    entries, self._unsent = self._unsent, []
                    params = {"entries": fields.log_entries(entries)}
                    await paced.ask(self._pace, self._capability, "watcher", "logs", params)
        self._sending = None


class Transcript:
    def __init__(self, max_log_bytes: int, watcher: Watcher | None, pace: Pace) -> None:
        self.pace = pace
        self._log_room = max_log_bytes
        self._display_room = control.MAX_DISPLAY_BYTES + control.MAX_RENDERED_BYTES
        self._watcher = watcher
        self._streamed = 0
        self.logs: list[tuple[int, str]] = []
        self.dropped = 0
        self.results: list[records.Display] = []
        self.leftover_timer = 0  # the one that is running, if the cell's own code has not begun

    @property
    def entries(self) -> int:
        return len(self.logs) + len(self.results)

    def add(self, kind: int, payload: bytearray) -> None:
        """Raises ValueError for a frame that an honest isolate would not send."""
        if kind < len(control.LEVELS):
            self._log_room -= max(len(payload), control.MIN_ENTRY_BYTES)
            if self._log_room < 0:
                raise ValueError("too much output")
            self.logs.append((kind, payload.decode()))
        elif kind == control.DISPLAY:
            self._display_room -= max(len(payload), control.MIN_DISPLAY_BYTES)
            if self._display_room < 0:
                raise ValueError("too much output")
            self.results.append(records.decode(payload, type=records.Display))
        elif kind == control.DROPPED:
            self.dropped = int.from_bytes(payload[:4], "little")
        elif kind == control.LEFTOVER:
            self.leftover_timer = int.from_bytes(payload[:6], "little")
        else:
            raise ValueError("an unknown frame")
        # What leftover timers write waits until they have all run: the cell may yet start again without it.
        while self._watcher and not self.leftover_timer and self._streamed < len(self.logs):
            self._watcher.log(self.logs[self._streamed])
            self._streamed += 1
