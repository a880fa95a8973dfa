"""Time, as sessions see it. It is a parameter, so that their decisions can be tested without waiting."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Alarm(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def wall(self) -> float:
        """Seconds since 1970. It may be set back, so it only labels records."""

    def steady(self) -> float: ...

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Alarm: ...


class SystemClock:
    def wall(self) -> float:
        return time.time()

    def steady(self) -> float:
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Alarm:
        return asyncio.get_running_loop().call_later(seconds, callback)
