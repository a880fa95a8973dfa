"""The capability that an isolate holds for one execution.

Every call passes `_accept`, and is answered by `_settle` or left to `_wait`, whatever goes wrong in between.
Nothing that the isolate sends is trusted.
"""

import asyncio
import functools
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from computerd import fairness, rpc
from computerd.calls import checked
from computerd.calls.budget import Budgets
from computerd.calls.checked import Checked, CheckedAnswer, CheckedCall
from computerd.calls.deadlines import Deadlines
from computerd.calls.grants import Grants
from computerd.calls.journal import AttemptJournal
from computerd.calls.operation import Outside
from computerd.calls.routes import Routes
from computerd.calls.storage_failure import storage_failure
from computerd.calls.waiting import WaitingCalls, host_function, provider_note
from computerd.config import Limits
from computerd.errors import ComputerdError, GuestError
from computerd.hosts.module import HostCall, Wait, guest_error
from computerd.protocol import plain, records
from computerd.protocol.records import Call, CellError, Reply
from computerd.store import log

ABORT_GRACE_SECONDS = 1.0  # for a host function that is slow to honour its cancellation
MAX_TARGET_CHARACTERS = 1000
SPARE_BATCH = 64  # beyond the calls that may be in flight, and a cancellation for each
_NO_REPLIES = {"replies": records.encode([])}
_FAULT = records.CallError(
    "The daemon met a fault in handling this call, which it has logged. The call may have been done.",
    code="ERR_INTERNAL",
)


class Bridge(rpc.Server):
    interface = "isolate.Bridge"

    def __init__(
        self,
        grants: Grants,
        limits: Limits,
        journal: AttemptJournal,
        waiting: WaitingCalls,
        read_output: Callable[[], None],
        stop: Callable[[CellError], None],
        runtime: int = 0,
    ) -> None:
        """`stop` ends the execution: for an isolate that breaks the protocol, or a store that fails."""
        self._grants = grants
        self._limits = limits
        self._journal = journal
        self._waiting = waiting
        self._read_output = read_output
        self._stop = stop
        self._loop = asyncio.get_running_loop()
        self.budgets = Budgets(limits)
        self._routes = Routes(grants, limits, journal, runtime)
        self._open = True
        self.last_seq = -1
        self._unchecked: deque[tuple[int, list[Call]]] = deque()  # a large batch, and those behind it
        self._in_flight: dict[int, asyncio.Future[Any]] = {}
        self._deadlines = Deadlines()
        self._commands: dict[int, asyncio.Task[None]] = {}
        self._replies: list[Reply] = []
        self._exchange: asyncio.Future[rpc.Fields] | None = None
        self._flushing = False

    @rpc.method
    def exchange_context(self, calls: bytes = b"") -> "asyncio.Future[rpc.Fields] | rpc.Fields":
        if self._exchange and not self._exchange.done():
            self._exchange.set_result(_NO_REPLIES)
        self._exchange = None
        try:
            batch = records.decode_calls(calls)
        except (ValueError, RecursionError):
            batch = None
        if batch is None or len(batch) > 2 * self._limits.max_concurrent_calls + SPARE_BATCH:
            self._protocol_error()
        elif self._open and (self._unchecked or len(calls) >= fairness.LARGE_BYTES):
            self._unchecked.append((len(calls), batch))
            if len(self._unchecked) == 1:
                self.tasks.spawn(self._accept_unchecked())
        else:
            self._accept_all(batch, checked.check_calls(batch, self._limits.max_payload_bytes))
        if self._replies or not (self._in_flight or self._unchecked):
            return self._take_replies()
        self._exchange = self._loop.create_future()
        return self._exchange

    @rpc.method
    async def source_context(self, position: int) -> rpc.Fields:
        if not self._open:
            return {}
        session, database = self._journal.attempt.session, self._journal.database
        return {"source": await database.run(lambda db: log.source(db, session, position), durable=False)}

    def _protocol_error(self) -> None:
        self._open = False
        self._stop(CellError("crashed", "The isolate broke the bridge's protocol."))

    async def _accept_unchecked(self) -> None:
        while self._unchecked and self._open:
            size, batch = self._unchecked[0]
            results = await fairness.run(size, checked.check_calls, batch, self._limits.max_payload_bytes)
            self._accept_all(batch, results)
            self._unchecked.popleft()

    def _accept_all(self, batch: list[Call], results: list[Checked]) -> None:
        if batch and batch[-1].after_timer:
            self._read_output()
        for call, result in zip(batch, results, strict=True):
            self._accept(call, result)

    def _accept(self, call: Call, result: Checked) -> None:
        seq, target = call.seq, call.target
        if not self._open:
            return
        if result is None:
            self._abort(seq, "was aborted", "ABORT_ERR")
            return
        if seq <= self.last_seq or len(target) > MAX_TARGET_CHARACTERS:
            self._protocol_error()
            return
        self._admit(call, result)

    def _admit(self, call: Call, result: CheckedCall | Exception) -> None:
        seq, target = call.seq, call.target
        self.last_seq = seq
        try:
            budget = self.budgets.of(target)
            budget.admit(target, len(self._in_flight))
            if isinstance(result, Exception):
                raise result
            budget.spend_on_request(target, result.size)
            self._journal.note_call(seq, result)
            if (function := host_function(self._grants, target)) and function.approve:
                self._wait(call, result, provider_note(self._grants, target), needs_approval=True)
            else:
                self._start(call, result)
        except Exception as error:
            self._refuse(seq, target, error)

    def _start(self, call: Call, checked: CheckedCall) -> None:
        work = self._routes.start(call, checked)
        if isinstance(work, Outside):
            self._start_outside(call, checked, work)
        elif work.done():
            self._on_stored(call.seq, call.target, work)
        else:
            self._in_flight[call.seq] = work
            work.add_done_callback(functools.partial(self._on_stored, call.seq, call.target))

    def _wait(self, call: Call, checked: CheckedCall, reason: str, *, needs_approval: bool) -> None:
        try:
            self._waiting.add(call, checked, reason, needs_approval=needs_approval)
        except GuestError as error:
            self._fail(call.seq, call.target, error)
        else:
            self._send(Reply(call.seq))

    def _on_stored(self, seq: int, target: str, work: "asyncio.Future[Any]") -> None:
        if error := work.exception():
            self._refuse(seq, target, error)
        else:
            self._succeed(seq, target, work.result())

    def _start_outside(self, call: Call, checked: CheckedCall, outside: Outside) -> None:
        seq, target = call.seq, call.target
        timeout_ms = outside.timeout_ms or self._limits.call_timeout_ms
        call_id, seconds = f"{self._journal.attempt.token}:{seq}", timeout_ms / 1000
        host_call = HostCall(call_id, time.time() + seconds, self._grants.workspace)
        task = self._in_flight[seq] = self.tasks.spawn(self._perform(call, checked, outside, host_call))
        self._deadlines.add(seq, target, timeout_ms, self._time_out)
        if outside.is_command:
            self._commands[seq] = task
            task.add_done_callback(lambda _: self._commands.pop(seq))

    async def _perform(self, call: Call, checked: CheckedCall, outside: Outside, host_call: HostCall) -> None:
        seq, target = call.seq, call.target
        try:
            await self._journal.before_outside_call()
        except Exception as failure:
            self._deadlines.end(seq)
            self._refuse(seq, target, failure)
            return
        try:
            value = await outside.perform(host_call)
        except Wait as wait:
            if self._deadlines.end(seq):
                self._wait(call, checked, str(wait), needs_approval=False)
        except BaseException as raised:  # even SystemExit is only that function's failure
            if outside.is_command and isinstance(raised, asyncio.CancelledError):
                raise  # `_abort` answers
            if self._deadlines.end(seq):
                self._fail(seq, target, raised)
        else:
            if self._deadlines.end(seq):
                self._succeed(seq, target, value, at_once=outside.may_change_answer)

    def _time_out(self, seq: int, timeout_ms: int) -> None:
        self._abort(seq, f"timed out after call_timeout_ms ({timeout_ms})", "ETIMEDOUT")

    def _abort(self, seq: int, why: str, code: str) -> None:
        if task := self._commands.get(seq):
            task.cancel()
            task.add_done_callback(lambda _: self._abort(seq, why, code))  # unless it has answered by then
        elif aborted := self._deadlines.end(seq):
            self._in_flight[seq].cancel()
            self._fail(seq, aborted.target, GuestError(f"{aborted.target} {why}", code=code))

    def _succeed(self, seq: int, target: str, value: Any, *, at_once: bool = False) -> None:
        """A value's size is known only by walking it. If it turns out large, a thread walks it again."""
        limit = self._limits.max_payload_bytes
        most = limit if at_once or isinstance(value, bytes | str) else min(limit, fairness.LARGE_BYTES)
        try:
            self._answer(seq, target, checked.check_answer(target, value, most))
        except Exception as error:
            if most < limit and isinstance(error, plain.TooLarge):
                self._in_flight[seq] = self.tasks.spawn(self._succeed_with_large(seq, target, value))
            else:
                self._fail_to_answer(seq, target, error)

    async def _succeed_with_large(self, seq: int, target: str, value: Any) -> None:
        limit = self._limits.max_payload_bytes
        try:
            self._answer(seq, target, await fairness.run(limit, checked.check_answer, target, value, limit))
        except Exception as error:
            self._fail_to_answer(seq, target, error)

    def _answer(self, seq: int, target: str, answer: CheckedAnswer) -> None:
        self.budgets.of(target).spend_on_response(target, answer.size)
        self._settle(Reply(seq, answer.packed), answer)

    def _fail_to_answer(self, seq: int, target: str, error: Exception) -> None:
        if isinstance(error, plain.TooLarge | plain.NotPlain):
            error = checked.unfit(target, "response", error, self._limits.max_payload_bytes)
        self._fail(seq, target, error)

    def _refuse(self, seq: int, target: str, error: BaseException) -> None:
        """Fail a call with an error that the daemon raised. One from storage also ends the execution."""
        if isinstance(error, ComputerdError):
            self._stop(storage_failure(error))
        if isinstance(error, GuestError | ComputerdError):
            self._fail(seq, target, error)
        else:
            rpc.log_fault(error)
            self._settle(Reply(seq, error=_FAULT))

    def _fail(self, seq: int, target: str, error: BaseException) -> None:
        try:
            told = self.budgets.of(target).refusal(target, guest_error(error))
        except Exception as fault:  # a host function's exception can raise as it is read
            rpc.log_fault(fault)
            told = _FAULT
        self._settle(Reply(seq, error=told))

    def _settle(self, reply: Reply, answer: CheckedAnswer | None = None) -> None:
        self._journal.note_reply(reply, answer)
        self._send(reply)

    def _send(self, reply: Reply) -> None:
        self._in_flight.pop(reply.seq, None)
        self._replies.append(reply)
        if not self._in_flight and reply.packed:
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

    async def drain(self, gathered: list[Call]) -> None:
        """Refuse new calls, abort those that can be, and wait for all. No write lands after this.

        Those of the `gathered` writes that the isolate did not live to send are made here.
        """
        self._open = False
        if self.last_seq < 0 and not gathered:
            return
        self._deadlines.stop()
        self._routes.module_starts.abort()
        for seq in self._deadlines.running():
            self._abort(seq, "was aborted as its cell ended", "ABORT_ERR")
        await self._wait_for_calls()
        for call in gathered:
            if call.seq > self.last_seq:
                self.budgets = Budgets(self._limits)  # no code is left to be told of a refusal
                [result] = checked.check_calls([call], self._limits.max_payload_bytes)
                assert result
                self._admit(call, result)
                await self._wait_for_calls()
        await self.tasks.wait(ABORT_GRACE_SECONDS)
        for closing in self._routes.streams.close_all():
            self.tasks.spawn(closing)
        await self.tasks.wait(ABORT_GRACE_SECONDS)
        self.tasks.cancel()
        self._journal.close()

    async def _wait_for_calls(self) -> None:
        while self._in_flight:  # a long answer from the file goes on to be packed by a task of its own
            await asyncio.wait(self._in_flight.values())
