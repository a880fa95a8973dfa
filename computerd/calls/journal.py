"""Keeps promise 4: what an attempt does to the world is on record before it can be repeated.

The "started" mark shares a transaction with the attempt's first file write, and is synced before its
first outside call. Later calls are added in the background, since the mark already stops a retry.
"""

import asyncio
from typing import TypeVar

from computerd.protocol import records
from computerd.rpc.pace import Line
from computerd.store import attempts
from computerd.store.database import Database, Work

T = TypeVar("T")
FLUSH_SECONDS = 0.05


class AttemptJournal:
    def __init__(self, database: Database, attempt: attempts.Attempt) -> None:
        self.database = database
        self.attempt = attempt
        self.epoch = database.epoch
        self._unrecorded: list[records.Effect] = []
        self._synced: asyncio.Future[None] | None = None  # None while a write or the mark is unsynced
        self._waiting = Line()  # for that
        self._flush: asyncio.TimerHandle | None = None
        self._numbers: dict[int, int] = {}  # the record holds only some calls, and numbers those
        self._noted = 0
        self.timers = attempts.ActedTimers()

    def note(self, call: records.Call) -> int:
        """The call's number in the attempt. Unlike `seq`, it does not start again when the cell does."""
        number = self._numbers[call.seq] = self._noted
        self._noted += 1
        self._unrecorded.append(records.called(call.target, call.args))
        if call.timer and (effect := self.timers.blame(call)):
            self._unrecorded.insert(-1, effect)
            self._synced = None
            self._mark(durable=False)
        if self._flush is None:
            self._flush = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush_now)
        return number

    def note_reply(self, reply: records.Reply) -> None:
        number = self._numbers.pop(reply.seq, None)
        if number is not None:
            packed = reply.packed if len(reply.packed) <= records.MAX_INLINE_BYTES else b""
            error = reply.error and records.CallError(reply.error.message[: records.MAX_INLINE_BYTES])
            self._unrecorded.append(records.Reply(number, packed, error))

    def run(self, work: Work[T], *, writes: bool, brief: bool) -> "asyncio.Future[T]":
        if writes:
            if not self.attempt.marked:
                self._mark(durable=False)
            self._synced = None
        return self.database.run(work, writes=writes, durable=False, epoch=self.epoch, brief=brief)

    async def before_outside_call(self) -> None:
        """The world may act on this attempt's files, so they must outlive a crash too."""
        if self._synced is None:
            self._synced = self._mark(durable=True)
        synced = self._synced
        if self._waiting.length or not synced.done():
            async with self._waiting:
                await asyncio.shield(synced)
        synced.result()

    def take_unrecorded(self) -> list[records.Effect]:
        effects, self._unrecorded = self._unrecorded, []
        return effects

    def stop(self) -> None:
        if self._flush:
            self._flush.cancel()
            self._flush = None

    def _flush_now(self) -> None:
        self._flush = None
        if self._unrecorded:
            self._mark(durable=True)

    def _mark(self, *, durable: bool) -> "asyncio.Future[None]":
        attempt, effects = self.attempt, self.take_unrecorded()
        attempt.marked = True
        marked = self.database.run(
            lambda db: attempts.mark(db, attempt, effects), writes=True, durable=durable, epoch=self.epoch
        )
        marked.add_done_callback(asyncio.Future.exception)  # the epoch carries a failure to all later work
        return marked
