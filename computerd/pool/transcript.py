"""The output of one execution, gathered from its isolate's control socket."""

from collections.abc import Callable

from computerd.pool.gathered_writes import GatheredWrites
from computerd.protocol import control, records

LogEntry = tuple[int, str]
MAX_TIMERS = 1 << 22  # more than a heap can hold
DISPLAY_BYTES = control.MAX_DISPLAY_BYTES + control.MAX_RENDERED_BYTES


class Transcript:
    def __init__(self, log_room: int, on_log: Callable[[LogEntry], None] | None) -> None:
        self.log_bytes = self.display_bytes = 0
        self.logs: list[LogEntry] = []
        self.dropped = 0
        self.results: list[records.Display] = []
        self.timers: list[int] = []  # older than the execution, in the order that they first fired
        self.gathered_writes = GatheredWrites()
        self._log_room = log_room
        self._on_log = on_log

    def add(self, kind: int, payload: bytearray) -> None:
        """Raises ValueError for a frame that an honest isolate would not send."""
        if kind < len(control.LEVELS):
            self.log_bytes += max(len(payload), control.MIN_ENTRY_BYTES)
            if self.log_bytes > self._log_room:
                raise ValueError("too much output")
            self.logs.append(entry := (kind, payload.decode()))
            if self._on_log:
                self._on_log(entry)
        elif kind == control.PIECE:
            self.gathered_writes.add(payload)
        elif kind == control.DISPLAY:
            self.display_bytes += max(len(payload), control.MIN_DISPLAY_BYTES)
            if self.display_bytes > DISPLAY_BYTES:
                raise ValueError("too much output")
            self.results.append(records.decode(payload, type=records.Display))
        elif kind == control.DROPPED:
            self.dropped = int.from_bytes(payload[:4], "little")
        elif kind == control.TIMER and len(self.timers) < MAX_TIMERS:
            self.timers.append(int.from_bytes(payload[:6], "little"))
        else:
            raise ValueError("an unknown frame")
