"""Kills an isolate whose cell runs out of time."""

import asyncio

from computerd.pool.isolate import Isolate
from computerd.protocol.records import CellError
from computerd.rpc.pace import Pace

MIN_LEFTOVER_SECONDS = 1.0  # a cell's short timeout must not condemn an earlier cell's timer


class Watchdog:
    """The cell gets back the time that its workspace rests for others' sake, up to its timeout again."""

    def __init__(self, isolate: Isolate, pace: Pace, timeout_ms: int) -> None:
        self._isolate = isolate
        self._pace = pace
        self._timeout_ms = timeout_ms
        self._phases: set[bool] = set()
        self._arm(timeout_ms / 1000, timeout_ms / 1000)

    def enter_phase(self, *, leftovers: bool) -> None:
        """Leftover timers get a clock of their own, and the cell's own code a new one after them."""
        if leftovers not in self._phases:
            self._phases.add(leftovers)
            seconds = max(self._timeout_ms / 1000, MIN_LEFTOVER_SECONDS if leftovers else 0)
            self.cancel()
            self._arm(seconds, seconds)

    def cancel(self) -> None:
        self._timer.cancel()

    def _arm(self, seconds: float, grace: float) -> None:
        rested = self._pace.rested_seconds
        self._timer = asyncio.get_running_loop().call_later(seconds, self._ring, rested, grace)

    def _ring(self, rested: float, grace: float) -> None:
        if owed := min(self._pace.rested_seconds - rested, grace):
            self._arm(owed, grace - owed)
        else:
            message = f"The cell did not finish in {self._timeout_ms} ms. The session is as it was before it."
            self._isolate.kill(CellError("timeout", message))
