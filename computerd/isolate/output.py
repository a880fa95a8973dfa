"""What an isolate writes on its control socket: console lines, displays and its last words."""

import os
import socket
from typing import NoReturn

from computerd.protocol import control, records

_LEVELS = {level: kind for kind, level in enumerate(control.LEVELS)}
_CUT = "… [cut: longer than max_log_bytes]".encode()
_EXACT_DROPS = 256  # beyond this, a killed cell's count of dropped entries is rounded down


class Output:
    def __init__(self, sock: socket.socket, max_log_bytes: int) -> None:
        self.sock = sock
        self._max_log_bytes = max_log_bytes
        self.muted = True
        self._said = False
        self._room = self._dropped = 0

    def begin(self, used_log_bytes: int) -> None:
        self.muted = self._said = False
        self._room = self._max_log_bytes - used_log_bytes
        self._dropped = 0

    def end(self) -> bool:
        """Whether anything was written."""
        if self._dropped:
            self.send(control.DROPPED, control.NUMBER.pack(self._dropped))
        self.muted = True
        return self._said

    def send(self, kind: int, payload: bytes = b"") -> None:
        self._said = True
        self.sock.sendall(control.frame(kind, payload))

    def log(self, level: str, text: str) -> None:
        if self.muted:
            return
        if not self._dropped:
            line = records.well_formed(text).encode()
            cost = max(len(line), control.MIN_ENTRY_BYTES)
            if cost <= self._room:
                self._room -= cost
                self.send(_LEVELS[level], line)
                return
            if cost > self._max_log_bytes and self._room > len(_CUT):  # it could never have fitted
                start = line[: self._room - len(_CUT)].decode(errors="ignore")
                self.send(_LEVELS[level], start.encode() + _CUT)
        self._dropped += 1
        if self._dropped < _EXACT_DROPS or self._dropped % _EXACT_DROPS == 0:
            self.send(control.DROPPED, control.NUMBER.pack(self._dropped))

    def display(self, encoded: bytes) -> None:
        if not self.muted:
            self.send(control.DISPLAY, encoded)

    def timer_fires(self, timer: int) -> None:
        self.send(control.TIMER, control.NUMBER.pack(timer))

    def abort(self, error: records.CellError) -> NoReturn:
        """End the process. No guest code runs again, so none can catch this."""
        try:
            self.send(control.ABORT, records.encode(error))
        finally:
            os._exit(1)
