"""One run of code in an isolate, and the commit that stores what came of it."""

import asyncio
import dataclasses
import functools
import os
import sqlite3
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from computerd import rpc
from computerd.calls.bridge import Bridge
from computerd.calls.journal import AttemptJournal
from computerd.calls.storage_failure import storage_failure
from computerd.calls.waiting import WaitingCalls
from computerd.errors import ComputerdError
from computerd.pool.isolate import GARBAGE, Isolate, IsolateGone
from computerd.pool.transcript import Transcript
from computerd.protocol import records
from computerd.protocol.records import CellError, Outcome, Report
from computerd.session.attempt import Attempt, Next
from computerd.session.clock import Alarm
from computerd.store import attempts, log, parked, payloads, waits
from computerd.store.database import Work
from computerd.store.replication import Ended

if TYPE_CHECKING:
    from computerd.session.workspace import Workspace

AnyBridge = TypeVar("AnyBridge", bound=Bridge)


class Execution:
    report: Report
    _alarm: Alarm

    def __init__(
        self,
        workspace: "Workspace",
        attempt: Attempt,
        isolate: Isolate,
        epoch: int,
        earlier: attempts.AttemptRecord | None = None,
    ) -> None:
        """`earlier` is the record of the waiting cell that this continues."""
        self._workspace = workspace
        self._attempt = attempt
        self._isolate = isolate
        self._long_values: payloads.Hashed = {}
        self._brought_bytes = 0  # the size of those
        self._added_bytes = 0  # how much of that is new to the log
        self._job, self._seconds = attempt.begin()
        self._is_tick = is_tick = self._job.kind != "code"
        request, limits = attempt.request, workspace.limits
        self._job.max_heap_bytes = limits.max_heap_bytes
        kind: attempts.Kind = "timers" if is_tick else "cell" if request.session else "script"
        what = kind, request.session, self._job.position, self._job.source, workspace.clock.wall()
        self._record = (
            dataclasses.replace(earlier) if earlier else attempts.AttemptRecord(os.urandom(16).hex(), *what)
        )
        attempt.token = self._record.token
        self._settings: records.Settings | None = None  # unless they are the daemon's own
        self._waiting = WaitingCalls(self._record, limits)
        # A tick's output is streamed only once the tick has succeeded.
        log_room = limits.max_log_bytes - self._job.used_log_bytes
        self._transcript = Transcript(log_room, None if is_tick else request.on_log)
        timers = self._transcript.timers
        self._journal = AttemptJournal(
            workspace.database,
            epoch,
            limits,
            self._record,
            None if is_tick else attempt.key,
            # In a tick each timer runs to its end alone, and those before the last made no call.
            lambda: timers[-1:] if is_tick else timers,
        )

    async def run(self) -> Next:
        bridge, began, gathered = self._new_bridge(), True, []
        self._started = self._workspace.clock.steady()
        try:
            report = await self._ask(bridge)
        except IsolateGone as gone:
            report, began = Report(gone.error), not gone.unread or bridge.last_seq >= 0
            gathered = self._transcript.gathered_writes.calls()
        self._record.duration_ms += (self._workspace.clock.steady() - self._started) * 1000
        await bridge.drain(gathered)
        return await self._conclude(report, bridge, began=began)

    def _new_bridge(self) -> Bridge:
        return self._bridge_of(Bridge)

    def _bridge_of(self, kind: type[AnyBridge]) -> AnyBridge:
        attempt, limits = self._attempt, self._workspace.limits
        return kind(
            attempt.request.grants,
            limits,
            self._journal,
            self._waiting,
            self._read_output,
            attempt.stop,
            attempt.runtime,
        )

    async def _conclude(self, report: Report, bridge: Bridge, *, began: bool) -> Next:
        try:
            if _got_through(report):
                if bool(report.error) != bool(self._waiting.calls):
                    raise ValueError("a cell waits if and only if one of its calls does")
                report.effects = await self._journal.confirmed(report.effects, self._waiting.calls.keys())
            self._require_sense(report, bridge)
        except (ValueError, RecursionError):
            self._isolate.kill()
            report = Report(GARBAGE)
        if _got_through(report):
            await self._weigh_long_values(report)
        if report.error and report.error.kind == "waiting":
            self._spent = bridge.budgets.spent
        self.report = report
        return self._attempt.after(report, began=began)

    async def _weigh_long_values(self, report: Report) -> None:
        """Find how much the long answers and value add to the log, since `commit` must know that at once.

        This does not wait for earlier commits. So if two pipelined cells bring one new value, both count it.
        """
        long_values = self._journal.long_replies
        if not self._is_tick and len(report.value) >= payloads.MIN_CHUNKED_BYTES:
            long_values = long_values | {payloads.VALUE: payloads.split(report.value)}
        if not long_values or not self._record.session:
            return
        size = self._brought_bytes = payloads.size(long_values)

        def weigh(db: sqlite3.Connection) -> tuple[payloads.Hashed, int]:
            hashed = payloads.hashed(long_values)
            return hashed, payloads.added_bytes(db, hashed)

        try:
            weighed = await self._workspace.database.run(weigh, durable=False, overtakes=True, size=size)
        except ComputerdError:  # it is for the commit to report a failing disk
            weighed = payloads.hashed(long_values), size
        self._long_values, self._added_bytes = weighed

    def _start_clock(self) -> None:
        self._started = self._workspace.clock.steady()
        self._alarm = self._workspace.clock.call_later(self._seconds, self._time_out)

    async def _ask(self, bridge: Bridge, **params: Any) -> Report:
        isolate = self._isolate
        self._start_clock()
        isolate.transcript = self._transcript
        try:
            report = records.decode_report(
                await isolate.ask("run", "report", job=records.encode(self._job), bridge=bridge, **params)
            )
            if report.said:
                self._read_output()
            return report
        except (ValueError, RecursionError):
            isolate.kill(GARBAGE)
            raise IsolateGone(GARBAGE) from None
        finally:
            self._alarm.cancel()
            isolate.transcript = None

    def _time_out(self) -> None:
        message = f"The cell did not finish in {round(self._seconds * 1000)} ms. {records.HEAP_IS_UNTOUCHED}"
        self._isolate.kill(CellError("timeout", message))

    def _require_sense(self, report: Report, bridge: Bridge) -> None:
        ran_nothing = report.untouched or (report.timers_due and not self._is_tick)
        if ran_nothing and bridge.last_seq >= 0:
            raise ValueError("it made calls, and says that nothing ran")
        if report.timers_due and (self._job.timers_before == 0 or not self._job.position):
            raise ValueError("no timer can be due")

    def _read_output(self) -> None:
        if self._isolate.transcript is self._transcript:
            self._isolate.read_output(everything=True)

    def commit(self, tip: log.Tip) -> log.Tip:
        """Append the cell or tick to the log that ends at `tip`. Returns the new tip before the sync."""
        attempt, report, record, journal = self._attempt, self.report, self._record, self._journal
        entry = log.ReadyEntry(record, self._runtime(tip), report.effects, self._long_values)
        if self._is_tick:
            attempt.keep_output(self._transcript)
            outcome, on_record = None, self._tick_outcome()
            new_tip = tip.after_ticks(1, entry.own_bytes() + self._added_bytes)
        else:
            outcome = attempt.outcome(report, self._transcript, [])
            on_record = Outcome(execution_count=outcome.execution_count)  # the cell has the rest
            entry.digest, entry.compiled = records.digest(report.value), report.compiled
            if payloads.VALUE in entry.long_values:
                outcome.value = b""
            entry.outcome, outcome.value = records.encode(outcome), report.value
            new_tip = tip.after_cell(entry.own_bytes() + self._added_bytes, entry.runtime.version)
        save, size = journal.saving(records.encode(on_record), in_log=True)

        def append(db: sqlite3.Connection) -> None:
            save(db)
            if journal.cancellations:
                log.withdraw_cancellations(db, record.session, tip.point)
            log.append(db, entry, new_tip)

        self._store(append, size + entry.own_bytes() + self._brought_bytes, outcome)
        return new_tip

    def _runtime(self, tip: log.Tip) -> records.Runtime:
        runtime = self._workspace.pool.runtime(tip.runtime)
        return msgspec.structs.replace(runtime, settings=self._settings) if self._settings else runtime

    def park(self, tip: log.Tip) -> None:
        """Store how far the cell got, and the calls that it waits for. The log stays at `tip`."""
        attempt, record, journal, waiting = self._attempt, self._record, self._journal, self._waiting
        record.acted = True
        self.report.error = parked.error(list(waiting.calls.values()))
        outcome = attempt.outcome(self.report, self._transcript, [])
        save, size = journal.saving(records.encode(outcome), waits=True)
        progress = parked.Progress(
            self._runtime(tip), attempt.request.timeout_ms, attempt.key, self._spent, self.report.effects
        )

        def park(db: sqlite3.Connection) -> None:
            save(db)
            log.withdraw_cancellations(db, record.session, tip.point)
            parked.save(db, record, progress, self._transcript.timers, self._long_values)
            waits.add(db, record.token, waiting.unsaved)
            journal.let_go_of_chunks(db)

        size += len(progress.effects) + self._brought_bytes + waiting.size
        self._queue(park, size, outcome)

    def record(self) -> int:
        """Store an execution that does not enter the log. Returns how many ticks now cancel timers for it."""
        attempt, journal, error = self._attempt, self._journal, self.report.error
        if self._record.acted or (self._is_tick and error and attempt.blames_timer(error)):
            journal.cancel_fired_timers()
        outcome = (
            None
            if self._is_tick
            else attempt.outcome(self.report, self._transcript, journal.cancelled_timers)
        )
        if outcome and attempt.request.grants.read_only:
            self._store(lambda _: None, 0, outcome, writes=False)
        else:
            self._store(*journal.saving(records.encode(outcome or self._tick_outcome())), outcome)
        return journal.cancellations

    def _tick_outcome(self) -> Outcome:
        own, error = self._transcript, self.report.error
        if error and own.timers:
            message = f"Timer #{own.timers[-1]} fired between two cells, and failed: {error.message}"
            error = CellError(error.kind, message, code=error.code)
        return Outcome(b"", error, own.logs, own.dropped, [], self._attempt.cells)

    def _store(self, work: Work[None], size: int, outcome: Outcome | None, *, writes: bool = True) -> None:
        def conclude(db: sqlite3.Connection) -> None:
            work(db)
            self._let_go(db)

        self._queue(conclude, size, outcome, writes=writes)

    def _let_go(self, db: sqlite3.Connection) -> None:
        self._journal.let_go(db)

    def _queue(self, work: Work[None], size: int, outcome: Outcome | None, *, writes: bool = True) -> None:
        """The actor does not wait for it, so a tick and its cell, or pipelined evals, share a sync."""
        more_follow = outcome is None or self._workspace.actor.has_backlog
        stored = self._workspace.database.run(
            work, writes=writes, epoch=self._journal.epoch, patient=more_follow, size=size
        )
        if outcome is None:
            stored.add_done_callback(asyncio.Future.exception)  # the epoch carries a failure to the cell
        elif stored.done():
            self._answer(outcome, stored)
        else:
            stored.add_done_callback(functools.partial(self._answer, outcome))

    def _answer(self, outcome: Outcome, stored: "asyncio.Future[None]") -> None:
        error, record = stored.exception(), self._record
        if isinstance(error, Ended) and self._journal.left_no_trace:  # so it may be sent again
            self._attempt.answer(error)
            return
        # A script that changed nothing has nothing to lose, and may be how someone looks at a full disk.
        if error and (record.session or record.acted or self._attempt.key):
            if not isinstance(error, ComputerdError):
                rpc.log_fault(error)
                error = ComputerdError("storage", "the commit met a fault, which has been logged")
            outcome = Outcome(
                b"", storage_failure(error), outcome.logs, outcome.dropped, [], self._attempt.cells
            )
        self._attempt.answer(records.answer(outcome, self._journal.actions))


def _got_through(report: Report) -> bool:
    """Whether the code ran to its end, or to where it has to wait."""
    return not report.error or report.error.kind == "waiting"
