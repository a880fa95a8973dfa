"""The execution that continues a waiting cell.

The cell runs again from its start, fed by its stored effects as in a replay, and goes live where they end.
Only then is the answer spent. After any failure before that, the cell still waits.
"""

import functools
import sqlite3
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from computerd.calls import resumed
from computerd.calls.bridge import Bridge
from computerd.calls.checked import CheckedCall
from computerd.calls.resumed import ResumedBridge
from computerd.calls.waiting import Answer
from computerd.errors import ComputerdError
from computerd.pool.isolate import GARBAGE, Isolate, IsolateGone
from computerd.protocol import records
from computerd.protocol.records import CellError, Report
from computerd.session import replay
from computerd.session.attempt import Attempt, Next
from computerd.session.execution import Execution
from computerd.store import parked
from computerd.store.parked import ParkedCell

if TYPE_CHECKING:
    from computerd.session.workspace import Workspace

TOO_SLOW = CellError("diverged", "The cell took far longer to reach its waiting call than it first did.")


@dataclass(frozen=True, slots=True)
class Resumption:
    cell: ParkedCell
    answer: Answer
    approved: CheckedCall | None


async def prepare(workspace: "Workspace", attempt: Attempt, answer: Answer) -> Resumption:
    """Make the attempt that of the waiting cell. Raises ComputerdError if the answer cannot be used."""
    cell = await workspace.database.run(lambda db: parked.read(db, answer.call_id))
    approved, limits = None, workspace.limits
    if answer.verdict == "approved":
        approved = await resumed.approved_call(cell.call, attempt.request.grants, limits)
    timeout_ms = min(cell.progress.timeout_ms, limits.max_timeout_ms)
    attempt.take_over(cell.attempt, timeout_ms, cell.progress.request, cell.outcome)
    return Resumption(cell, answer, approved)


class Continuation(Execution):
    def __init__(
        self, workspace: "Workspace", attempt: Attempt, isolate: Isolate, epoch: int, resumption: Resumption
    ) -> None:
        cell = resumption.cell
        super().__init__(workspace, attempt, isolate, epoch, cell.attempt)
        self._resumption = resumption
        self._is_live = False
        self._job.resumed = records.Resumed(cell.progress.runtime, cell.progress.effects, cell.call.seq)
        self._settings = cell.progress.runtime.settings
        self._transcript.timers += cell.timers
        self._waiting.calls |= cell.other_calls

    async def run(self) -> Next:
        await self._journal.resume(self._resumption.cell)
        return await super().run()

    def _new_bridge(self) -> Bridge:
        bridge, resumption = self._bridge_of(ResumedBridge), self._resumption
        bridge.await_isolate(resumption.cell, resumption.answer, resumption.approved, self._go_live)
        return bridge

    def _start_clock(self) -> None:
        seconds = replay.patience(self._record.duration_ms / 1000)
        self._alarm = self._workspace.clock.call_later(seconds, lambda: self._isolate.kill(TOO_SLOW))

    def _go_live(self) -> bool:
        attempt, call = self._attempt, self._resumption.cell.call
        try:
            if self._resumption.approved:
                resumed.require_function(attempt.request.grants, call)
        except ComputerdError as error:
            attempt.stop(CellError("busy", error.message))
        if attempt.stopped or not self._isolate.alive:
            return False
        self._is_live = True
        self._alarm.cancel()
        super()._start_clock()
        verdict = self._resumption.answer.verdict
        self._journal.go_live(
            functools.partial(parked.spend, token=self._record.token, seq=call.seq, verdict=verdict)
        )
        attempt.stream_earlier_output()
        return True

    async def _ask(self, bridge: Bridge, **params: Any) -> Report:
        late = replay.LateAnswers(self._workspace.database, self._resumption.cell.long_replies, self._isolate)
        try:
            return await super()._ask(bridge, answers=late)
        except IsolateGone:
            if late.failure:
                raise late.failure from None
            raise

    async def _conclude(self, report: Report, bridge: Bridge, *, began: bool) -> Next:
        if self._is_live:
            return await super()._conclude(report, bridge, began=True)
        self.report = Report(GARBAGE if self._isolate.alive else report.error or GARBAGE)
        self._isolate.kill()
        return self._attempt.after_false_start(self.report.error or GARBAGE)

    def _let_go(self, db: sqlite3.Connection) -> None:
        super()._let_go(db)
        parked.remove(db, self._record.token)
