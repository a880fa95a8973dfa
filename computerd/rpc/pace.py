"""Shares the daemon's one event loop, its processors and its disk between workspaces.

Work on the loop runs in short slices. While another workspace is active too, three more rules hold:

- A workspace gets one slice's worth of each turn of the loop, however many calls it has.
- One that needs more than that gives way to a call for one that does not, for up to 70% of its time.
- Bulk work, such as large values, large writes and forks, runs up a debt that it must rest off.
"""

import asyncio
import os
import time
import weakref
from typing import TypeVar

from computerd.protocol.steps import Steps
from computerd.rpc.vigil import Vigil

T = TypeVar("T")
SLICE_SECONDS = 0.00035
MESSAGE_SECONDS = 0.00004  # what one costs outside any slice
TICK_SECONDS = 0.001  # the loop's timers know nothing shorter

HEAVY_SECONDS = 0.03  # a workspace that needed more than a slice gives way for so long afterwards
FEW_WAITING = 4
RIGHT_OF_WAY_SECONDS = 0.008  # from a call's arrival
MOST_GIVEN_WAY = 0.7  # of the time
PATIENCE_SECONDS = 0.03  # how far it may get ahead of that share

# Debt is in seconds, and wears off as they pass.
MAX_DEBT = 0.4  # so that only work that keeps coming has to rest
MAX_DEBT_AT_ONCE = 1
DEBT_PER_SECOND = 2  # of work that needs more than a slice
LARGE_MESSAGE_BYTES, DEBT_PER_BYTE = 1 << 15, 8e-9
HUGE_MESSAGE_BYTES, DEBT_PER_HUGE_BYTE = 2 << 20, 12e-9  # on top, since each copy of it is a stall
HARMLESS_STALL_SECONDS, DEBT_PER_STALLED_SECOND = 0.002, 16  # one long step, or a large commit
DEBT_PER_LINE = 0.00001
DEBT_PER_FORK = max(0.05 / len(os.sched_getaffinity(0)), 0.005)

COMPANY_SECONDS = 5  # a request counts as activity for so long
ASLEEP_SECONDS = 0.25  # after a pause this long, what others did meanwhile is no competition
ALONE_SECONDS = 0.05


class Latest:
    """When something last happened, for any workspace but one."""

    def __init__(self) -> None:
        self._workspace = ""
        self._at = self._others_at = 0.0

    def note(self, workspace: str) -> None:
        if workspace != self._workspace:
            self._workspace, self._others_at = workspace, self._at
        self._at = time.monotonic()

    def except_for(self, workspace: str) -> float:
        return self._others_at if workspace == self._workspace else self._at


class Traffic:
    """What each workspace's pace knows of the others."""

    def __init__(self) -> None:
        self.request = Latest()
        self.light_call = Latest()  # for a workspace that was not heavy
        self.right_of_way: tuple[Pace, float] | None = None  # whose, and until when
        self.draining = False  # the daemon is stopping: it takes no new work, and paces none
        self._paces: weakref.WeakValueDictionary[str, Pace] = weakref.WeakValueDictionary()

    def pace_of(self, workspace: str) -> "Pace":
        return self._paces.get(workspace) or self._paces.setdefault(workspace, Pace(self, workspace))


class Pace:
    """One workspace's share. Without a name, it is that of a connection's calls to the daemon itself."""

    def __init__(self, traffic: Traffic, workspace: str) -> None:
        # Of calls from clients, of the answers to those, and of calls to clients.
        self.arrivals, self.answers, self.departures = Line(), Line(), Line()
        self.next_report, self._next_call = Vigil(), Vigil()
        self.rested_seconds = 0.0  # in all
        self._traffic = traffic
        self._workspace = workspace
        self._awake_since = self._active_at = 0.0
        self._had_company = False  # when last asked
        self._used_of_turn = 0.0
        self._debt_free_at = self._heavy_until = self._given_way_until = 0.0
        self._turns = asyncio.Lock()
        self._waiting = 0

    @property
    def may_hold_loop(self) -> bool:
        """Whether a moment's hold would likely delay nobody, or only a workspace that must give way."""
        return time.monotonic() - self._traffic.light_call.except_for(self._workspace) > ALONE_SECONDS

    @property
    def draining(self) -> bool:
        return self._traffic.draining

    def _has_company(self, now: float) -> bool:
        if now - self._active_at > ASLEEP_SECONDS and now - self._debt_free_at > ASLEEP_SECONDS:
            self._awake_since = now
        self._active_at = now
        other = self._traffic.request.except_for(self._workspace)
        self._had_company = (
            other > self._awake_since and now - other < COMPANY_SECONDS and not self._traffic.draining
        )
        return self._had_company

    def expect(self, vigil: Vigil) -> None:
        if not self._had_company:
            vigil.begin()

    def begin_call(self) -> None:
        self._next_call.end()
        now = time.monotonic()
        self._has_company(now)
        if now > self._heavy_until:
            self._traffic.right_of_way = self, now + RIGHT_OF_WAY_SECONDS
            if self._workspace:
                self._traffic.light_call.note(self._workspace)

    def end_call(self) -> None:
        self.expect(self._next_call)
        if self._traffic.right_of_way and self._traffic.right_of_way[0] is self:
            self._traffic.right_of_way = None

    def add_debt(self, seconds: float) -> None:
        """Even with none, the workspace now counts as heavy."""
        now = time.monotonic()
        if self._has_company(now):
            self._debt_free_at = max(self._debt_free_at, now) + min(seconds, MAX_DEBT_AT_ONCE)
            self._heavy_until = self._debt_free_at + HEAVY_SECONDS

    def charge_message(self, size: int) -> None:
        if size >= LARGE_MESSAGE_BYTES:
            self.add_debt(size * DEBT_PER_BYTE + max(size - HUGE_MESSAGE_BYTES, 0) * DEBT_PER_HUGE_BYTE)
        elif self._had_company:
            self._charge(MESSAGE_SECONDS, finished=True)

    def charge_stall(self, seconds: float) -> None:
        """For something that others had to wait for, since it could not be cut up."""
        self.add_debt(max(seconds - HARMLESS_STALL_SECONDS, 0) * DEBT_PER_STALLED_SECOND)

    def _charge(self, seconds: float, *, finished: bool) -> None:
        if not self._used_of_turn:
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._used_of_turn += seconds
        if not finished or seconds > 2 * SLICE_SECONDS:
            self.add_debt(DEBT_PER_SECOND * seconds)
            self.charge_stall(seconds)
        elif self._used_of_turn > SLICE_SECONDS > seconds:
            self.add_debt(0)

    def _end_turn(self) -> None:
        self._used_of_turn = 0

    def _is_in_the_way(self, now: float) -> bool:
        owner, until = self._traffic.right_of_way or (self, 0)
        patient = self._given_way_until - now < PATIENCE_SECONDS
        return owner is not self and patient and now < min(until, self._heavy_until)

    @property
    def must_rest(self) -> bool:
        if self._waiting or self._used_of_turn > SLICE_SECONDS:
            return True
        now = time.monotonic()
        return now < self._heavy_until and (self._debt_free_at - now > MAX_DEBT or self._is_in_the_way(now))

    async def rest(self) -> None:
        """Wait until the workspace may work again. Those who wait go on in the order they came."""
        self._waiting += 1
        if self._waiting + self.arrivals.length + self.answers.length > FEW_WAITING:
            self.add_debt(0)
        try:
            async with self._turns:
                await asyncio.sleep(0)
                while (excess := self._debt_free_at - time.monotonic() - MAX_DEBT) > 0:
                    await self._sleep(max(excess, TICK_SECONDS))
                while self._is_in_the_way(since := time.monotonic()):
                    await self._sleep(TICK_SECONDS)
                    waited = time.monotonic() - since
                    self._given_way_until = max(self._given_way_until, since) + waited / MOST_GIVEN_WAY
        finally:
            self._waiting -= 1

    async def _sleep(self, seconds: float) -> None:
        self.rested_seconds += seconds
        await asyncio.sleep(seconds)

    def advance(self, steps: Steps[T], seconds: float = SLICE_SECONDS) -> tuple[T] | None:
        """Run one slice now. The result, if that was all."""
        now, result = time.monotonic(), None
        # Processor time, so that nobody pays for having been preempted.
        started = time.thread_time() if self._has_company(now) else None
        try:
            next(steps)
            while time.monotonic() - now < seconds:
                next(steps)
        except StopIteration as end:
            result = (end.value,)
        if started is not None:
            self._charge(time.thread_time() - started, finished=result is not None)
        return result

    async def run(self, steps: Steps[T]) -> T:
        if self.must_rest:
            await self.rest()
        while (result := self.advance(steps)) is None:
            await self.rest()
        return result[0]

    async def run_in(self, line: "Line", steps: Steps[T]) -> T:
        async with line:
            await self.rest()
            return await self.run(steps)


class Line:
    """Work that must not be overtaken. While `length` is 0, new work may go ahead without joining."""

    def __init__(self) -> None:
        self.length = 0
        self._front = asyncio.Lock()

    async def __aenter__(self) -> None:
        self.length += 1
        try:
            await self._front.acquire()
        except BaseException:
            self.length -= 1
            raise

    async def __aexit__(self, *_: object) -> None:
        self.length -= 1
        self._front.release()
