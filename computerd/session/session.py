"""One eval or script, from the actor's queue to the commit that lets its outcome leave."""

import asyncio
import contextlib
import functools
import os
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from computerd import rpc
from computerd.calls.bridge import Bridge, storage_failure
from computerd.calls.journal import AttemptJournal
from computerd.calls.routes import Grants
from computerd.errors import ComputerdError
from computerd.pool.isolate import GARBAGE, Isolate, IsolateGone
from computerd.pool.transcript import Transcript, Watcher
from computerd.protocol import records
from computerd.protocol.records import CellError, Outcome, Report
from computerd.rpc.pace import LARGE_MESSAGE_BYTES
from computerd.server import telemetry
from computerd.server.peer import Peer
from computerd.session.watchdog import Watchdog
from computerd.session.workspace import NOT_READING, Session, Workspace
from computerd.store import attempts, log, payloads
from computerd.store.database import Work
from computerd.store.haste import BRIEF_BYTES

CANCELLED = CellError("cancelled", "The cell was cancelled. The session is as it was before it.")
UNREAD = CellError("busy", f"The cell was not run: {NOT_READING}.")
RETRIES = 5
MAX_DROPPED_SINGLY = 2


@dataclass(slots=True)
class Request:
    session: str  # empty for a script
    source: str
    timeout_ms: int
    key: bytes | None  # session name, NUL, request id
    watcher: Watcher | None
    peer: Peer
    caller: str  # the token of the evaluation whose host function asks
    input: bytes = b""


class Evaluation:
    def __init__(
        self, workspace: Workspace, request: Request, grants: Grants, answer: Callable[[Outcome], None]
    ) -> None:
        self.request = request
        self.peer = request.peer
        self.token = os.urandom(16).hex()
        self._workspace = workspace
        self._limits = workspace.config.limits
        self._grants = grants
        self._answer = answer
        self._session: Session | None = None
        self._isolate: Isolate | None = None
        self._stopped: CellError | None = None
        self._count = 0
        self._received = time.monotonic()
        self._answered = False

    def stop(self, why: CellError) -> None:
        """End it with this error, unless its code has already finished."""
        self._stopped = self._stopped or why
        isolate = self._isolate or (self._session and self._session.heap.isolate)
        if isolate:
            isolate.kill(why)

    async def run(self) -> None:
        try:
            await self._run()
        except IsolateGone as gone:
            self._refuse(gone.error)
        except ComputerdError as error:
            self._refuse(storage_failure(error))
        except Exception as error:
            rpc.log_fault(error)
            self._workspace.forget(self.request.session)
            self._refuse(
                CellError("crashed", "The daemon met a fault, which it has logged.", code="internal")
            )
        finally:
            self._session = None
            if session := self._workspace.sessions.get(self.request.session):
                session.heap.rest()

    async def _run(self) -> None:
        workspace, request = self._workspace, self.request
        if self.peer.seconds_behind and not await workspace.has_room_for(self.peer, lambda: self._stopped):
            self._count = (await workspace.session(request.session)).tip.cells
            self._refuse(self._stopped or UNREAD)
            return
        key = request.key
        # This read is durable, so an outcome that is still on its way to the disk is not given early.
        if key and (stored := await workspace.database.run(lambda db: log.find_outcome(db, key))):
            self._finish(stored)
            return
        session = await workspace.session(request.session)
        self._count = session.tip.cells
        if refusal := self._stopped or self._refusal(session.tip):
            self._refuse(refusal)
            return

        attempt = attempts.Attempt(
            self.token,
            request.session,
            self._count + 1 if request.session else 0,
            request.source,
            request.key,
            0,
        )
        journal = AttemptJournal(workspace.database, attempt)
        journal.epoch = session.epoch
        self._session = session
        report, transcript, bridge = await self._execute(session, journal)
        self._session = None
        outcome = Outcome(
            report.value, report.error, transcript.logs, transcript.dropped, transcript.results, self._count
        )
        if request.session and not report.error:
            self._commit_cell(session, journal, report, outcome, bridge.long_replies)
            return
        if not report.untouched:
            session.heap.roll_back()
        self._record_attempt(journal, outcome)
        if request.session and workspace.pool.keeps_isolates:
            with contextlib.suppress(IsolateGone, ComputerdError):  # the next eval would say why
                await session.heap.at(self._count)

    def _refusal(self, tip: log.Tip) -> CellError | None:
        limits = self._limits
        if not self.request.session:
            return None  # a script is a way to clean a full workspace
        if self._workspace.free_bytes <= 0:
            key, advice = "max_workspace_bytes", "The workspace is full: delete files or sessions"
        elif tip.cells >= limits.max_session_cells or tip.log_bytes >= limits.max_session_bytes:
            key = "max_session_cells" if tip.cells >= limits.max_session_cells else "max_session_bytes"
            advice = "The session's log is full: rewind or reset it, or use another session"
        else:
            return None
        return CellError("limit", f"{advice}. {key} is {getattr(limits, key)}.", code=key)

    async def _execute(self, session: Session, journal: AttemptJournal) -> tuple[Report, Transcript, Bridge]:
        """Run the cell. It is run again only if none of its own code can have run."""
        request, attempt = self.request, journal.attempt
        timers = journal.timers = session.timers
        drop_all, retries_left, untried = False, RETRIES, set(timers.suspects)
        while True:
            progress = request.watcher.replaying if request.watcher else None
            isolate = await session.heap.at(self._count, progress)
            if self._stopped:
                raise IsolateGone(self._stopped)
            transcript = Transcript(self._limits.max_log_bytes, request.watcher, self._workspace.pace)
            bridge = Bridge(self._grants, self._limits, journal, self._workspace.pace, self.stop)
            drop: list[int] | Literal["all"] = "all" if drop_all else list(timers.spent)
            job = records.Job(request.source, attempt.position, request.input, drop, list(timers.suspects))
            attempt.started_at, started = time.time(), time.monotonic()
            never_began = False
            try:
                report = await self._run_in(isolate, job, bridge, transcript)
            except IsolateGone as gone:
                report = Report(gone.error)
                never_began = gone.unread and bridge.last_seq < 0
            attempt.duration_ms = (time.monotonic() - started) * 1000
            await bridge.drain()
            timer = transcript.leftover_timer
            if not report.error or self._stopped or not retries_left or not (never_began or timer):
                break
            session.heap.discard()
            if timer:
                timers.spent.add(timer)
            if timer in untried:
                untried.remove(timer)
            else:
                drop_all |= bool(timer) and retries_left <= RETRIES - MAX_DROPPED_SINGLY
                retries_left -= 1
        return report, transcript, bridge

    async def _run_in(
        self, isolate: Isolate, job: records.Job, bridge: Bridge, transcript: Transcript
    ) -> Report:
        pace = self._workspace.pace
        watchdog = Watchdog(isolate, pace, self.request.timeout_ms)
        isolate.transcript = transcript
        isolate.on_leftover = lambda: watchdog.enter_phase(leftovers=bool(transcript.leftover_timer))
        self._isolate = isolate
        try:
            pace.expect(pace.next_report)
            encoded = await isolate.ask("run", "report", job=records.encode(job), bridge=bridge)
            pace.next_report.end()
            pace.charge_message(len(job.source) + len(job.input) + len(encoded))
            if len(encoded) >= LARGE_MESSAGE_BYTES:  # between two copies of it
                watchdog.cancel()
                await pace.rest()
            report = records.decode_report(encoded)
            if report.said:
                isolate.read_output(everything=True)
            return report
        except (ValueError, RecursionError):
            isolate.kill(GARBAGE)
            raise IsolateGone(GARBAGE) from None
        finally:
            watchdog.cancel()
            self._isolate = isolate.transcript = isolate.on_leftover = None

    def _commit_cell(
        self,
        session: Session,
        journal: AttemptJournal,
        report: Report,
        outcome: Outcome,
        long_values: dict[int, payloads.Parts],
    ) -> None:
        """The actor moves on at once, so that the commits of pipelined evals share a sync."""
        tip, attempt = session.tip, journal.attempt
        outcome.execution_count = tip.cells = attempt.position
        if len(report.value) >= payloads.MIN_CHUNKED_BYTES:
            long_values[payloads.VALUE] = payloads.split(report.value)
            outcome.value = b""
        stored = records.encode(outcome)
        outcome.value = report.value
        size = len(attempt.source) + len(report.effects) + len(report.compiled) + len(stored)
        size += sum(len(part) for parts in long_values.values() for part in parts)
        log_bytes = tip.log_bytes = tip.log_bytes + size
        runtime = self._workspace.pool.runtime

        def append(db: sqlite3.Connection) -> None:
            log.append(db, attempt, runtime, report, stored, long_values, log_bytes)

        self._commit(journal, append, outcome, small=size <= BRIEF_BYTES)
        session.timers.clear()
        session.heap.advance(report.replay_seconds)

    def _record_attempt(self, journal: AttemptJournal, outcome: Outcome) -> None:
        attempt, limits = journal.attempt, self._limits
        if attempt.session or attempt.marked or attempt.request:
            effects, stored = journal.take_unrecorded(), records.encode(outcome)
            self._commit(journal, lambda db: attempts.finish(db, attempt, effects, stored, limits), outcome)
        else:
            self._commit(journal, None, outcome)

    def _commit(
        self, journal: AttemptJournal, work: Work[None] | None, outcome: Outcome, *, small: bool = False
    ) -> None:
        more_follow = len(self._workspace.jobs) > 1
        committed = journal.database.run(
            work or (lambda _: None),
            writes=bool(work),
            epoch=journal.epoch,
            patient=more_follow,
            # A sync on the loop's thread would hold up anyone else.
            brief=small and not more_follow and self._workspace.pace.may_hold_loop,
        )
        if committed.done():
            self._on_commit(outcome, committed)
        else:
            committed.add_done_callback(functools.partial(self._on_commit, outcome))

    def _on_commit(self, outcome: Outcome, committed: "asyncio.Future[None]") -> None:
        if error := committed.exception():
            if not isinstance(error, ComputerdError):
                rpc.log_fault(error)
                error = ComputerdError("storage", "the commit met a fault, which has been logged")
            outcome = Outcome(b"", storage_failure(error), outcome.logs, outcome.dropped, [], self._count)
        self._finish(outcome)

    def _refuse(self, error: CellError) -> None:
        """None of the cell ran, so nothing is stored and its request id stays free."""
        self._finish(Outcome(error=error, execution_count=self._count))

    def _finish(self, outcome: Outcome) -> None:
        if self._answered:
            return
        self._answered = True
        if self.request.watcher:
            self.request.watcher.close()
        self._answer(outcome)
        self._workspace.pool.refill()
        telemetry.evaluated(
            self._workspace.name, self.request.session, outcome, time.monotonic() - self._received
        )
