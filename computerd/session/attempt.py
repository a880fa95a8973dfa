"""One request to run code, from its arrival to its answer. It decides what happens next, and does no I/O.

    QUEUED -> PREPARING <-> RUNNING -> COMMITTING -> ANSWERED

It waits for its heap, and runs once for its own code. If timers are due, it first runs once for each tick.
An attempt that is refused, or has been answered before, goes straight to ANSWERED.
A cell that must wait is committed as far as it got, and answered. Another attempt later takes it over.
"""

import enum
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from computerd.calls.grants import Grants
from computerd.calls.waiting import Answer
from computerd.errors import ComputerdError
from computerd.pool.transcript import DISPLAY_BYTES, LogEntry, Transcript
from computerd.protocol import control, records
from computerd.protocol.records import CellError, EvalAnswer, Job, Outcome, Report
from computerd.session.clock import Clock
from computerd.store.attempts import AttemptRecord
from computerd.store.requests import RequestKey

CANCELLED = CellError("cancelled", f"The cell was cancelled. {records.HEAP_IS_UNTOUCHED}")
MIN_TICK_SECONDS = 1.0  # a cell's short timeout must not condemn an earlier cell's timer
MAX_FAILED_TICKS = 3  # then all the timers that are due are cancelled
MAX_DEAD_ISOLATES = 5


class State(enum.Enum):
    QUEUED = enum.auto()
    PREPARING = enum.auto()
    RUNNING = enum.auto()
    COMMITTING = enum.auto()
    ANSWERED = enum.auto()


class Next(enum.Enum):
    """What to do with an execution that has ended."""

    RUN_AGAIN = enum.auto()  # none of it ran
    COMMIT_TICK = enum.auto()
    CANCEL_TIMER = enum.auto()  # the tick failed
    COMMIT = enum.auto()
    PARK = enum.auto()
    RECORD_FAILURE = enum.auto()


@dataclass(slots=True)
class RunRequest:
    session: str  # empty for a script
    source: str
    timeout_ms: int
    grants: Grants
    id: bytes = b""
    caller: str = ""  # the token of the execution whose host function asks
    input: bytes = b""
    run: "Callable[[Any, Attempt], Awaitable[None]] | None" = None  # for a command; it gets the workspace
    on_log: Callable[[LogEntry], None] | None = None
    on_replay: Callable[[int, int], None] | None = None
    answer: Answer | None = None  # then the source and the timeout are those of the session's waiting cell


class Attempt:
    def __init__(
        self, request: RunRequest, clock: Clock, on_answer: Callable[[EvalAnswer | Exception], None]
    ) -> None:
        self.request = request
        self.state = State.QUEUED
        self.key: RequestKey | None = None
        self.token = ""  # of its latest execution
        self.runtime = 0  # its session's, or 0 for the newest
        self.stopped: CellError | None = None
        self.on_stop: Callable[[CellError], None] | None = None  # ends whatever it is waiting for or running
        self.cells = 0  # in the log before it
        self._clock = clock
        self._on_answer = on_answer
        self._job: Literal["code", "fire timers", "drop timers"] = "code"
        self._timers_before: int | None = None
        self._ticks_until = 0.0
        self._failed_ticks = self._dead_isolates = 0
        self._output = Outcome()  # of its ticks
        self._log_bytes = self._display_bytes = 0

    def stop(self, why: CellError) -> None:
        """End it with this error, unless its code has already finished."""
        if self.state not in (State.COMMITTING, State.ANSWERED):
            self.stopped = self.stopped or why
            if self.on_stop:
                self.on_stop(why)

    def wait(self, cells: int) -> None:
        self.state, self.cells = State.PREPARING, cells

    def take_over(
        self, cell: AttemptRecord, timeout_ms: int, key: RequestKey | None, output: Outcome
    ) -> None:
        """Continue a waiting cell. Timers that are due fire inside it, once it has its answer."""
        self.request.source, self.request.timeout_ms = cell.source, timeout_ms
        self.token, self.key, self._output, self._timers_before = cell.token, key, output, 0
        self._log_bytes = sum(max(len(text.encode()), control.MIN_ENTRY_BYTES) for _, text in output.logs)
        self._display_bytes = sum(len(records.encode(each)) for each in output.results)

    def stream_earlier_output(self) -> None:
        if on_log := self.request.on_log:
            for entry in self._output.logs:
                on_log(entry)

    def after_false_start(self, error: CellError) -> Next:
        """The waiting cell did not get as far as its answer, which is not spent."""
        self.state = State.PREPARING
        self._dead_isolates += 1
        if error.kind != "crashed" or self._dead_isolates > MAX_DEAD_ISOLATES:
            self.stopped = self.stopped or error
        return Next.RUN_AGAIN

    def begin(self) -> tuple[Job, float]:
        """What the isolate is to run now, and for how many seconds at most."""
        self.state, request = State.RUNNING, self.request
        position = self.cells + 1 if request.session else 0
        is_code = self._job == "code"
        source = request.source if is_code else ""
        job = Job(source, position, request.input, self._job, self._timers_before, self._log_bytes)
        return job, request.timeout_ms / 1000 if is_code else self._tick_seconds

    @property
    def _tick_seconds(self) -> float:
        return max(self.request.timeout_ms / 1000, MIN_TICK_SECONDS)

    def after(self, report: Report, *, began: bool) -> Next:
        """`began` is false if the isolate had died before the job reached it."""
        self.state = State.PREPARING
        if not began and not self.stopped and self._dead_isolates < MAX_DEAD_ISOLATES:
            self._dead_isolates += 1
            return Next.RUN_AGAIN
        if self._job != "code":
            return self._after_tick(report)
        if report.timers_due and not report.error:
            if self._timers_before is None:  # so timers that these set wait for the next cell
                self._timers_before = report.timers_due
                self._ticks_until = self._clock.steady() + self._tick_seconds
            self._job = "fire timers" if self._failed_ticks < MAX_FAILED_TICKS else "drop timers"
            return Next.RUN_AGAIN
        self.state = State.COMMITTING
        if report.error and report.error.kind == "waiting":
            if not self.stopped:
                return Next.PARK
            report.error = self.stopped
        return Next.RECORD_FAILURE if report.error else Next.COMMIT

    def _after_tick(self, report: Report) -> Next:
        if report.error:
            self._failed_ticks += 1
            if self._job == "drop timers":  # that runs no code, so no timer is to blame
                self.stopped = self.stopped or report.error
            self._job, self._ticks_until = "code", self._clock.steady() + self._tick_seconds
            return Next.CANCEL_TIMER
        if self._clock.steady() > self._ticks_until:  # the rest stay due, and the cell gets its turn
            self._job, self._timers_before = "code", 0
        elif not report.timers_due:
            self._job = "code"
        return Next.COMMIT_TICK

    def blames_timer(self, error: CellError) -> bool:
        """Whether to cancel the timer of a tick that failed without acting. A first crash may be chance."""
        return not self.stopped and (error.kind != "crashed" or self._failed_ticks > 1)

    def keep_output(self, tick: Transcript) -> None:
        """A tick's output comes before the cell's, and counts against the same limit."""
        output = self._output
        output.logs += tick.logs
        output.dropped += tick.dropped
        self._log_bytes += tick.log_bytes
        self._display_bytes += tick.display_bytes
        if self._display_bytes <= DISPLAY_BYTES:
            output.results += tick.results
        else:
            output.dropped += len(tick.results)
        if on_log := self.request.on_log:
            for entry in tick.logs:
                on_log(entry)

    def outcome(self, report: Report, own: Transcript, cancelled_timers: list[int]) -> Outcome:
        ticks = self._output
        logs, results, dropped = (
            ticks.logs + own.logs,
            ticks.results + own.results,
            ticks.dropped + own.dropped,
        )
        if self._display_bytes + own.display_bytes > DISPLAY_BYTES:  # only the cell's own are kept
            results, dropped = own.results, dropped + len(ticks.results)
        if report.error:
            logs += records.cancellation_logs(cancelled_timers)
        cells = self.cells + (bool(self.request.session) and not report.error)
        return Outcome(report.value, report.error, logs, dropped, results, cells)

    def refuse(self, error: CellError) -> None:
        """None of its own code ran, so nothing is stored of it and its request id stays free."""
        if self.request.answer:
            self.answer(_unspent(error))
            return
        ticks = self._output
        self.answer(EvalAnswer(Outcome(b"", error, ticks.logs, ticks.dropped, ticks.results, self.cells)))

    def answer(self, answer: EvalAnswer | Exception) -> None:
        """An exception refuses the request itself."""
        if self.state is not State.ANSWERED:
            self.state = State.ANSWERED
            self._on_answer(answer)


def _unspent(error: CellError) -> ComputerdError:
    """The cell still waits, so the request is refused. An outcome would say that the cell had ended."""
    codes = {"diverged": "diverged", "limit": "full", "crashed": error.code or "internal"}
    why = "The request was cancelled." if error.kind == "cancelled" else error.message
    return ComputerdError(codes.get(error.kind, "busy"), f"the answer was not used. {why}")
