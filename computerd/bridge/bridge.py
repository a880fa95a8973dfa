"""The capability that an isolate holds for one execution.

Every call passes `_accept`, and every answer `_settle`. Nothing that the isolate sends is trusted.
"""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import Any

from computerd.bridge.budget import Budgets
from computerd.bridge.ledger import Ledger
from computerd.bridge.routes import Grants, Outside, Routes
from computerd.config import Limits
from computerd.errors import ComputerdError, GuestError
from computerd.store import log, payloads
from computerd.wire import records, rpc
from computerd.wire.host import HostCall, guest_error
from computerd.wire.records import Call, CellError, Reply

ABORT_GRACE_SECONDS = 1.0  # for a host function that is slow to honour its cancellation
MAX_TARGET_CHARACTERS = 1000
_NO_REPLIES = {"replies": records.encode([])}


class Bridge(rpc.Server):
    interface = "isolate.Bridge"

    def __init__(
        self, grants: Grants, limits: Limits, ledger: Ledger, stop: Callable[[CellError], None]
    ) -> None:
        """`stop` ends the execution: for an isolate that breaks the protocol, or a store that fails."""
        self._limits = limits
        self._ledger = ledger
        self._stop = stop
        self._loop = asyncio.get_running_loop()
        self._budgets = Budgets(limits)
        self._routes = Routes(grants, limits, ledger)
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

    @rpc.method
    def exchange_context(self, calls: bytes = b"") -> "asyncio.Future[rpc.Fields] | rpc.Fields":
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
                self._accept(call)
        if self._replies or not self._in_flight:
            return self._take_replies()
        self._exchange = self._loop.create_future()
        return self._exchange

    @rpc.method
    async def source_context(self, position: int) -> rpc.Fields:
        if not self._open:
            return {}
        session = self._ledger.attempt.session
        return {
            "source": await self._ledger.database.run(
                lambda db: log.source(db, session, position), durable=False
            )
        }

    def _protocol_error(self) -> None:
        self._open = False
        self._stop(CellError("crashed", "The isolate broke the bridge's protocol."))

    def _accept(self, call: Call) -> None:
        seq, target = call.seq, call.target
        if target == records.CANCEL:
            self._abort(seq, "was aborted", "ABORT_ERR")
            return
        if seq <= self.last_seq or len(target) > MAX_TARGET_CHARACTERS:
            self._protocol_error()
            return
        self.last_seq = seq
        try:
            args = self._budgets.of(target).admit(call, len(self._in_flight))
            work = self._routes.in_workspace(call, args)
            if work is None:
                self._start_outside(call, self._routes.outside(call, args))
            elif work.done():
                self._on_stored(seq, target, work)
            else:
                self._in_flight[seq] = work
                work.add_done_callback(functools.partial(self._on_stored, seq, target))
        except GuestError as error:
            self._settle(seq, target, None, error)

    def _on_stored(self, seq: int, target: str, work: "asyncio.Future[Any]") -> None:
        error = work.exception()
        if isinstance(error, ComputerdError):
            self._stop(storage_failure(error))
        elif error and not isinstance(error, GuestError):
            rpc.log_fault(error)
        self._settle(seq, target, None if error else work.result(), error)

    def _start_outside(self, call: Call, perform: Outside) -> None:
        seconds = self._limits.call_timeout_ms / 1000
        number = self._ledger.note(call)
        host_call = HostCall(f"{self._ledger.attempt.token}:{number}", time.time() + seconds)
        self._in_flight[call.seq] = self._loop.create_task(
            self._perform(call.seq, call.target, perform, host_call)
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

    async def _perform(self, seq: int, target: str, perform: Outside, host_call: HostCall) -> None:
        try:
            await self._ledger.before_outside_call()
        except ComputerdError as failure:
            self._stop(storage_failure(failure))
            return
        value = error = None
        try:
            value = await perform(host_call)
        except BaseException as raised:  # even SystemExit is only that function's failure
            error = raised
        if self._abortable.pop(seq, None):
            self._settle(seq, target, value, error)

    def _abort(self, seq: int, why: str, code: str) -> None:
        if aborts := self._abortable.pop(seq, None):
            target = aborts[0]
            task = self._in_flight[seq]
            task.cancel()
            self._stragglers.add(task)
            task.add_done_callback(self._stragglers.discard)
            self._settle(seq, target, None, GuestError(f"{target} {why}", code=code))

    def _settle(self, seq: int, target: str, value: Any, error: BaseException | None) -> None:
        self._in_flight.pop(seq, None)
        reply = Reply(seq)
        if error is None:
            try:
                reply.packed, blobs = self._budgets.of(target).answer(target, value)
            except GuestError as refused:
                error = refused
            else:
                if len(reply.packed) > records.MAX_INLINE_BYTES:
                    self.long_replies[seq] = payloads.split(reply.packed, blobs)
        if error is not None:
            reply.error = self._budgets.of(target).refusal(target, guest_error(error))
        self._ledger.note_reply(reply)
        self._replies.append(reply)
        if not self._in_flight and error is None:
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
        return {"replies": records.encode(replies)}

    async def drain(self) -> None:
        """Refuse new calls, abort those that can be, and wait for all. No write lands after this."""
        self._open = False
        if self.last_seq < 0:
            return
        if self._alarm:
            self._alarm.cancel()
        for seq in list(self._abortable):
            self._abort(seq, "was aborted as its cell ended", "ABORT_ERR")
        if self._in_flight:
            await asyncio.wait(self._in_flight.values())
        if self._stragglers:
            await asyncio.wait(self._stragglers, timeout=ABORT_GRACE_SECONDS)
        if closing := self._routes.close_streams():
            await asyncio.wait(closing, timeout=ABORT_GRACE_SECONDS)
            for task in closing:
                task.cancel()
                task.add_done_callback(lambda closed: closed.cancelled() or closed.exception())
        self._ledger.stop()


def storage_failure(error: ComputerdError) -> CellError:
    message = f"Nothing more could be saved: {error.message}."
    return CellError("limit" if error.code == "full" else "crashed", message, code=error.code)
