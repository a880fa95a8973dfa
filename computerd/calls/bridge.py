"""The capability that an isolate holds for one execution.

Every call passes `_accept`, and every answer `_settle`. Nothing that the isolate sends is trusted.
"""

import asyncio
import functools
import math
import time
from collections.abc import Callable
from typing import Any

from computerd import rpc
from computerd.calls.budget import Budgets
from computerd.calls.journal import AttemptJournal
from computerd.calls.routes import Grants, Outside, Routes
from computerd.config import Limits
from computerd.errors import ComputerdError, GuestError
from computerd.hosts.module import HostCall, guest_error
from computerd.protocol import records
from computerd.protocol.records import Call, CellError, Reply
from computerd.protocol.steps import Steps
from computerd.rpc import paced
from computerd.rpc.pace import Line, Pace
from computerd.rpc.vigil import Vigil
from computerd.store import log, payloads

ABORT_GRACE_SECONDS = 1.0  # for a host function that is slow to honour its cancellation
MAX_TARGET_CHARACTERS = 1000
_NO_REPLIES = {"replies": records.encode([])}


class Bridge(paced.Server):
    interface = "isolate.Bridge"

    def __init__(
        self,
        grants: Grants,
        limits: Limits,
        journal: AttemptJournal,
        pace: Pace,
        stop: Callable[[CellError], None],
    ) -> None:
        """`stop` ends the execution: for an isolate that breaks the protocol, or a store that fails."""
        line = Line()
        super().__init__(pace, line, line)
        self._limits = limits
        self._journal = journal
        self._stop = stop
        self._loop = asyncio.get_running_loop()
        self._budgets = Budgets(limits)
        self._routes = Routes(grants, limits, journal)
        self._open = True
        self.last_seq = -1
        self.long_replies: dict[int, payloads.Parts] = {}  # for the log
        self._in_flight: dict[int, asyncio.Future[Any]] = {}
        self._abortable: dict[int, tuple[str, float]] = {}  # target and deadline, earliest first
        self._alarm: asyncio.TimerHandle | None = None
        self._stragglers: set[asyncio.Future[Any]] = set()
        self._replies: list[Reply] = []
        self._exchange: asyncio.Future[rpc.Fields] | None = None
        self._flushing = False
        self._next_exchange = Vigil()

    @rpc.method
    def exchange_context(self, calls: bytes = b"") -> "Steps[asyncio.Future[rpc.Fields] | rpc.Fields]":
        self._next_exchange.end()
        if self._exchange and not self._exchange.done():
            self._exchange.set_result(_NO_REPLIES)
        try:
            batch = records.decode_calls(calls)
        except (ValueError, RecursionError):
            self._protocol_error()
            return _NO_REPLIES
        self._exchange = None
        for call in batch:
            if self._open:
                yield from self._accept(call)
            if call is not batch[-1]:
                yield
        if self._replies or not self._in_flight:
            return self._take_replies()
        self._exchange = self._loop.create_future()
        return self._exchange

    @rpc.method
    async def source_context(self, position: int) -> rpc.Fields:
        if not self._open:
            return {}
        session = self._journal.attempt.session
        return {
            "source": await self._journal.database.run(
                lambda db: log.source(db, session, position), durable=False
            )
        }

    def _protocol_error(self) -> None:
        self._open = False
        self._stop(CellError("crashed", "The isolate broke the bridge's protocol."))

    def _accept(self, call: Call) -> Steps[None]:
        seq, target = call.seq, call.target
        if target == records.CANCEL:
            self._abort(seq, "was aborted", "ABORT_ERR")
            return
        if seq <= self.last_seq or len(target) > MAX_TARGET_CHARACTERS:
            self._protocol_error()
            return
        self.last_seq = seq
        try:
            args = yield from self._budgets.of(target).admit(call, len(self._in_flight))
            if not self._open:
                return
            work = self._routes.in_workspace(call, args)
            if work is None:
                self._start_outside(call, self._routes.outside(call, args))
            elif work.done():
                self._on_stored(seq, target, work)
            else:
                self._in_flight[seq] = work
                work.add_done_callback(functools.partial(self._on_stored, seq, target))
        except GuestError as error:
            self._fail(seq, target, error)

    def _on_stored(self, seq: int, target: str, work: "asyncio.Future[Any]") -> None:
        error = work.exception()
        if isinstance(error, ComputerdError):
            self._stop(storage_failure(error))
        elif error and not isinstance(error, GuestError):
            rpc.log_fault(error)
        if error:
            self._fail(seq, target, error)
            return
        steps = self._succeed(seq, target, work.result())
        if self._pace.must_rest or not self._pace.advance(steps):
            self._in_flight[seq] = self._loop.create_task(self._pace.run(steps))

    def _start_outside(self, call: Call, outside: Outside) -> None:
        seconds = self._limits.call_timeout_ms / 1000
        number = self._journal.note(call)
        host_call = HostCall(f"{self._journal.attempt.token}:{number}", time.time() + seconds)
        self._in_flight[call.seq] = self._loop.create_task(
            self._perform(call.seq, call.target, outside, host_call)
        )
        self._abortable[call.seq] = call.target, time.monotonic() + seconds
        if self._alarm is None:
            self._alarm = self._loop.call_later(seconds, self._abort_overdue)

    def _abort_overdue(self) -> None:
        self._alarm = None
        for seq, (_, deadline) in list(self._abortable.items()):
            if (left := deadline - time.monotonic()) > 0:
                self._alarm = self._loop.call_later(left, self._abort_overdue)
                return
            self._abort(seq, f"timed out after call_timeout_ms ({self._limits.call_timeout_ms})", "ETIMEDOUT")

    async def _perform(self, seq: int, target: str, outside: Outside, host_call: HostCall) -> None:
        try:
            await self._journal.before_outside_call()
        except ComputerdError as failure:
            self._stop(storage_failure(failure))
            return
        value = error = None
        try:
            value = await outside.perform(host_call)
        except BaseException as raised:  # even SystemExit is only that function's failure
            error = raised
        if not self._abortable.pop(seq, None):
            return
        if error is not None:
            self._fail(seq, target, error)
        elif outside.lends:
            self._pace.advance(self._succeed(seq, target, value), math.inf)
        else:
            await self._pace.run(self._succeed(seq, target, value))

    def _abort(self, seq: int, why: str, code: str) -> None:
        if aborts := self._abortable.pop(seq, None):
            target = aborts[0]
            task = self._in_flight[seq]
            task.cancel()
            self._stragglers.add(task)
            task.add_done_callback(self._stragglers.discard)
            self._fail(seq, target, GuestError(f"{target} {why}", code=code))

    def _succeed(self, seq: int, target: str, value: Any) -> Steps[None]:
        try:
            packed, blobs = yield from self._budgets.of(target).answer(target, value)
        except Exception as refused:  # a host function's value can raise anything as it is read
            self._fail(seq, target, refused)
            return
        if len(packed) > records.MAX_INLINE_BYTES:
            yield
            self.long_replies[seq] = payloads.split(packed, blobs)
        self._settle(Reply(seq, packed))

    def _fail(self, seq: int, target: str, error: BaseException) -> None:
        self._settle(Reply(seq, error=self._budgets.of(target).refusal(target, guest_error(error))))

    def _settle(self, reply: Reply) -> None:
        self._in_flight.pop(reply.seq, None)
        self._journal.note_reply(reply)
        self._replies.append(reply)
        if not self._in_flight and reply.error is None:
            self._flush()
        elif not self._flushing:  # others may settle in this turn of the loop
            self._flushing = True
            self._loop.call_soon(self._flush_turn)

    def _flush_turn(self) -> None:
        self._flushing = False
        if self._replies:
            self._flush()

    def _flush(self) -> None:
        if self._exchange and not self._exchange.done():
            self._exchange.set_result(self._take_replies())

    def _take_replies(self) -> rpc.Fields:
        replies, self._replies = self._replies, []
        if not self._in_flight:
            self._pace.expect(self._next_exchange)
        return {"replies": _encoded(replies) if self.long_replies else records.encode(replies)}

    async def drain(self) -> None:
        """Refuse new calls, abort those that can be, and wait for all. No write lands after this."""
        self._open = False
        if self.last_seq < 0:
            return
        if self._alarm:
            self._alarm.cancel()
        for seq in list(self._abortable):
            self._abort(seq, "was aborted as its cell ended", "ABORT_ERR")
        for _ in "stored", "packed":  # a long answer from the file is packed by a task of its own
            if self._in_flight:
                await asyncio.wait(self._in_flight.values())
        if self._stragglers:
            await asyncio.wait(self._stragglers, timeout=ABORT_GRACE_SECONDS)
        if closing := self._routes.close_streams():
            await asyncio.wait(closing, timeout=ABORT_GRACE_SECONDS)
            for task in closing:
                task.cancel()
                task.add_done_callback(lambda closed: closed.cancelled() or closed.exception())
        self._journal.stop()


def _encoded(replies: list[Reply]) -> Steps[bytes]:
    yield
    return records.encode(replies)


def storage_failure(error: ComputerdError) -> CellError:
    message = f"Nothing more could be saved: {error.message}."
    return CellError("limit" if error.code == "full" else "crashed", message, code=error.code)
