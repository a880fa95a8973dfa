"""The daemon's own record of one execution's calls. What the isolate reports is checked against it.

It keeps the promise that an effect fires at most once. The attempt and its request id are stored with its
first file write, and synced before its first outside call. So a retry after a crash finds them.

If an older timer fires in the attempt, a failure would make it pending again. So its cancellation is stored
ahead in the same way, and withdrawn if the attempt succeeds.
"""

import asyncio
import functools
import sqlite3
import time
from collections.abc import Callable, Set
from typing import TypeVar

from computerd import fairness
from computerd.calls import reports
from computerd.calls.checked import CheckedAnswer, CheckedCall, is_kept_by_reference, may_make_orphans
from computerd.config import Limits
from computerd.protocol import credentials, records
from computerd.protocol.records import Action, Called, Reply
from computerd.store import attempts, log, payloads, requests
from computerd.store.database import Database, Work
from computerd.store.files import descriptors, transfers
from computerd.store.files.nodes import Volume
from computerd.store.parked import ParkedCell

T = TypeVar("T")
# Calls that follow each other faster than this share a sync. On one machine they do not wait for it.
FLUSH_SECONDS = 0.05
BULK_BYTES = 512 << 10


class AttemptJournal:
    def __init__(
        self,
        database: Database,
        epoch: int,
        limits: Limits,
        attempt: attempts.AttemptRecord,
        request: requests.RequestKey | None,
        fired_timers: Callable[[], list[int]],
    ) -> None:
        """`fired_timers` lists the older timers that have fired so far. That list only grows."""
        self.database = database
        self.epoch = epoch
        self.attempt = attempt
        self.actions: list[Action] = []
        self.long_replies: dict[int, payloads.Parts] = {}  # for the log
        self.cancelled_timers: list[int] = []
        self.cancellations = 0  # how many ticks were written to cancel those
        self._saves_before = database.saves
        self._limits = limits
        self._request = request
        self._fired_timers = fired_timers
        self._calls: dict[int, tuple[Called, Called]] = {}  # as it must be reported, and as it is logged
        self._replies: dict[int, Reply] = {}
        self._unanswered: dict[int, Action] = {}
        self._unsaved: dict[int, Action] = {}
        self._unsaved_arguments: dict[int, payloads.Parts] = {}
        self._unsaved_timers: list[int] = []
        self._unsaved_answer: Work[None] | None = None
        self._is_marked = False  # the attempt and all of `cancelled_timers` have been written
        self._synced: asyncio.Future[None] | None = None  # None while something has to be synced
        self._synced_at = 0.0
        self._written_bytes = 0
        self._may_hold_chunks = self._may_have_orphans = False
        self._in_order = fairness.InOrder()
        self._flush: asyncio.TimerHandle | None = None

    async def resume(self, cell: ParkedCell) -> None:
        """Take up the record of a waiting cell. Nothing is written until `go_live`."""
        effects = cell.progress.effects
        self._calls, self._replies = await fairness.run(len(effects), reports.recall, effects)
        self.actions += cell.actions
        self._unanswered = {each.seq: each for each in cell.actions if each.seq not in self._replies}
        self.long_replies = {seq: payloads.held(parts) for seq, parts in cell.long_replies.items()}
        self._may_have_orphans = True

    def go_live(self, spend_answer: Work[None]) -> None:
        """From here on a crash interrupts the cell. The answer is synced as spent before any outside call."""
        self._unsaved_answer = spend_answer
        self.cancel_fired_timers()
        self._mark(durable=True)

    @property
    def left_no_trace(self) -> bool:
        """Whether it is safe to run again at another daemon. Any action would have needed a commit."""
        return not self.attempt.acted or self.database.saves == self._saves_before

    @property
    def last_call(self) -> int:
        return next(reversed(self._calls), -1)

    def note_call(self, seq: int, call: CheckedCall) -> None:
        self._calls[seq] = call.reported, call.logged

    def note_action(self, call: CheckedCall) -> None:
        assert call.action
        seq = call.action.seq
        self.attempt.acted = True
        self._may_have_orphans |= may_make_orphans(call)
        self.actions.append(call.action)
        self._unsaved[seq] = self._unanswered[seq] = call.action
        if call.long_arguments:
            self._unsaved_arguments[seq] = call.long_arguments
        self.cancel_fired_timers()
        if self.database.is_replicated:  # only a commit can tell that this daemon is still the owner
            self._synced = None
        self._flush_soon()

    def _flush_soon(self) -> None:
        if self._flush is None:
            self._flush = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush_now)

    def cancel_fired_timers(self) -> None:
        """The cancellation is withdrawn if the attempt enters the log."""
        if timers := self._fired_timers()[len(self.cancelled_timers) :]:
            self.cancelled_timers += timers
            self._unsaved_timers += timers
            self._is_marked, self._synced = False, None

    def note_reply(self, reply: Reply, answer: CheckedAnswer | None) -> None:
        seq = reply.seq
        if seq in self._calls:
            self._replies[seq] = Reply(seq) if answer and answer.parts else reply
        if answer and answer.parts:
            self.long_replies[seq] = answer.parts
        if action := self._unanswered.pop(seq, None):
            self._unsaved[seq] = action
            if answer:
                action.answer = answer.short
            elif reply.error:
                message = credentials.hide(reply.error.message[: 16 * records.MAX_INLINE_BYTES])
                action.error = message[: records.MAX_INLINE_BYTES]

    def run(self, work: Work[T], *, writes: bool, size: int | None) -> "asyncio.Future[T]":
        if writes:
            if not self._is_marked:
                self._mark(durable=False)
            self._synced = None
            self._written_bytes += size or 0
            if self._written_bytes > BULK_BYTES:  # calls between its writes cut a file into small commits
                self.database.replication.expects_bulk = True
            if self._may_have_orphans:
                work = functools.partial(self._adopting_orphans, work)
        return self.database.run(work, writes=writes, durable=False, epoch=self.epoch, size=size)

    async def write_with_actions(self, work: Work[T], actions: list[Action]) -> T:
        """For a command: `work` changes files, and `actions` list those changes in the same transaction."""

        def write(db: sqlite3.Connection) -> T:
            answer = work(db)
            attempts.save(db, self.attempt, records.encode(actions), {})
            return answer

        answer = await self.run(write, writes=True, size=None)
        self.actions += actions
        self._flush_soon()
        return answer

    def _adopting_orphans(self, work: Work[T], db: sqlite3.Connection) -> T:
        answer = work(db)
        descriptors.adopt_orphans(Volume(db), self.attempt.token)
        return answer

    def read(self, work: Work[T], size: int) -> "asyncio.Future[T]":
        """For a read that the log will keep by reference. Its chunks are held until `let_go`."""
        if not self.attempt.session:
            return self.run(work, writes=False, size=size)
        self._may_hold_chunks = True

        def read_and_hold(db: sqlite3.Connection) -> T:
            answer = work(db)
            if is_kept_by_reference(answer):
                descriptors.hold_content(Volume(db), self.attempt.token, answer)
            return answer

        return self.database.run(read_and_hold, writes=True, durable=False, epoch=self.epoch, size=size)

    def let_go(self, db: sqlite3.Connection) -> None:
        if self._may_hold_chunks or self._may_have_orphans:
            descriptors.let_go(Volume(db), self.attempt.token)

    def let_go_of_chunks(self, db: sqlite3.Connection) -> None:
        """For a cell that waits. It keeps the files that it has removed but still has open."""
        transfers.discard(Volume(db), self.attempt.token)

    async def before_outside_call(self) -> None:
        """The world may act on this attempt's files, so they must outlive a crash too."""
        is_overdue = self._unsaved and time.monotonic() - self._synced_at > FLUSH_SECONDS
        has_lost_work = self.database.epoch != self.epoch  # then the mark is refused, and the call with it
        if self._synced is None or is_overdue or has_lost_work:
            self._synced = self._mark(durable=True)
        synced = self._synced
        if self._in_order.waiting or not synced.done():
            async with self._in_order:
                await asyncio.shield(synced)
            self._synced_at = time.monotonic()
        synced.result()
        self.database.require_not_ended()

    def _flush_now(self) -> None:
        self._flush = None
        if self._unsaved:
            self._mark(durable=True)

    def _mark(self, *, durable: bool) -> "asyncio.Future[None]":
        self._is_marked = True
        if durable:
            self._synced_at = time.monotonic()
        work, size = self.saving(None)
        marked = self.database.run(work, writes=True, durable=durable, epoch=self.epoch, size=size)
        marked.add_done_callback(asyncio.Future.exception)  # the epoch carries a failure to all later work
        return marked

    def close(self) -> None:
        if self._flush:
            self._flush.cancel()
            self._flush = None

    def saving(
        self, outcome: bytes | None, *, in_log: bool = False, waits: bool = False
    ) -> tuple[Work[None], int]:
        """The work that stores what is not stored yet, and its size. An outcome ends the execution."""
        attempt, request, limits = self.attempt, self._request, self._limits
        actions = records.encode(list(self._unsaved.values())) if self._unsaved else b""
        arguments, timers = self._unsaved_arguments, [] if in_log or waits else self._unsaved_timers
        self._unsaved, self._unsaved_arguments, self._unsaved_timers = {}, {}, []
        self.cancellations += bool(timers)
        spend_answer, self._unsaved_answer = self._unsaved_answer, None

        def save(db: sqlite3.Connection) -> None:
            if spend_answer:
                spend_answer(db)
            if request:
                requests.use(db, request, attempt, is_cell=in_log)
            if attempt.acted or not in_log:
                attempts.save(db, attempt, actions, arguments, outcome, in_log=in_log, waits=waits)
                if arguments or outcome is not None:
                    attempts.prune(db, limits)
            if timers:
                cancelled = records.Cancelled(timers, attempt.position - 1)
                log.cancel_timers(db, attempt.session, cancelled, attempt.started_at, attempt.token)

        return save, len(attempt.source) + len(actions) + len(outcome or b"") + payloads.size(arguments)

    async def confirmed(self, reported: bytes, waiting: Set[int]) -> bytes:
        """See `reports.confirm`."""
        if not reported and not self._calls:
            return b""
        return await fairness.run(
            len(reported), reports.confirm, reported, self._calls, self._replies, waiting
        )
