"""Watches for a message that is about to come, instead of going to sleep for it.

Putting a process to sleep and waking it takes about as long as a small call does. So a process that has just
sent a message polls for a moment. If nothing comes in that time, the polling was wasted, and the process
sleeps through more and more of its next waits. A slow peer or a busy machine therefore costs almost nothing.
"""

import socket
import time
from collections.abc import Iterable

from computerd.rpc.wire import Piece, SocketWire

POLL_SECONDS = 0.0004
MOST_SKIPPED = 1000


class Polling:
    def __init__(self, skip: int = 0) -> None:
        self._until = 0.0
        self._to_skip = skip  # waits that are left before it polls again
        self._penalty = 0  # what `_to_skip` was last set to, less what polling has earned back since

    def begin(self) -> bool:
        """Whether this wait should poll."""
        if self._to_skip:
            self._to_skip -= 1
            return False
        self._penalty //= 2
        self._until = time.monotonic() + POLL_SECONDS
        return True

    def may_go_on(self) -> bool:
        """Ask each time that nothing has come yet."""
        if time.monotonic() < self._until:
            return True
        self._to_skip = self._penalty = min(8 * self._penalty + 2, MOST_SKIPPED)
        return False


class PollingWire(SocketWire):
    """It polls by keeping the event loop turning, so the loop's other work goes on meanwhile."""

    def __init__(self, sock: socket.socket, skip: int = 0) -> None:
        """It does not poll for the first `skip` answers."""
        super().__init__(sock)
        self._polling = Polling(skip)
        self._is_awaiting = self._is_turning = False

    def send(self, pieces: Iterable[Piece]) -> int:
        sent = super().send(pieces)
        self._is_awaiting = self._polling.begin()
        if self._is_awaiting and not self._is_turning:
            self._is_turning = True
            self._loop.call_soon(self._turn)
        return sent

    def _on_readable(self) -> None:
        self._is_awaiting = False
        super()._on_readable()

    def _turn(self) -> None:
        self._is_turning = self._is_awaiting and self._polling.may_go_on()
        if self._is_turning:
            self._loop.call_soon(self._turn)
