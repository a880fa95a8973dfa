"""The live tape: it asks the world, through the bridge, and writes down what it hears.

It also tells which earlier cell's timer led to each call, so that the timer does not act again if this
cell fails. Its callback is surely its own work, as is all that it starts before the cell's code begins.
Later, what it wakes may be the cell itself. Then it is only a suspect, which the next cell tries: there
it fires before any of the cell's code, and is cancelled if it starts a call or another timer.
"""

import asyncio
import os
import time
from collections import deque
from typing import Any

from computerd import rpc
from computerd.errors import GuestError
from computerd.isolate.loop import PumpedLoop
from computerd.isolate.output import Output
from computerd.isolate.tape import RUN_KINDS, Run
from computerd.isolate.timers import Timers
from computerd.protocol import records
from computerd.protocol.records import Call, CallError, Dropped, Effect, Fired, Leftover, Reply

WOULD_REPEAT = records.CellError("crashed", "A timer was about to repeat what it did in a failed attempt.")


class Recorder:
    def __init__(
        self,
        loop: PumpedLoop,
        bridge: rpc.Capability,
        output: Output,
        job: records.Job,
        boot: records.Boot,
        timers: Timers,
    ) -> None:
        self._loop = loop
        self._bridge = bridge
        self._output = output
        self._boot = boot
        self._drop_timers = job.drop_timers
        self.effects: list[Effect] = []
        self.runs: dict[int, Run] = {}
        self.unanswered: set[int] = set()
        self._calls = self._random_bytes = 0
        self._queued: deque[Call] = deque()  # beyond the concurrency limit, or made in this turn
        self._cancels: list[Call] = []
        self._in_flight: set[int] = set()
        self._exchanges = 0
        self._arrived: dict[int, Reply] = {}
        self._start: tuple[float, int] | None = None
        self._timer_had_last_turn = False
        self._timers = timers
        timers.cause = 0
        self._cause_is_sure = False
        self._causes: dict[int, int] = {}  # of unanswered calls
        self._suspects = set(job.suspect_timers)
        self._trial: int | None = None  # while a suspect fires, the timers' mark before it

    def open_run(self, kind: int, value: float | None) -> Run:
        run = RUN_KINDS[kind](os.urandom(records.SEED_BYTES) if value is None else value, 0)  # type: ignore[arg-type]
        self.runs[kind] = run
        self.effects.append(run)
        return run

    def close_run(self, kind: int, reads: int) -> None:
        self.runs.pop(kind).count = reads

    def random_bytes(self, size: int) -> bytes:
        self._random_bytes += size
        if self._random_bytes > self._boot.max_effect_bytes:
            self._output.abort(records.too_many_effects(self._boot.max_effect_bytes))
        self.effects.append(effect := records.RandomBytes(os.urandom(size)))
        return effect.value

    def call(self, target: str, args: bytes) -> int:
        if self._trial is not None:
            self._output.abort(WOULD_REPEAT)
        seq = self._calls
        self._calls += 1
        self.effects.append(records.called(target, args))
        self.unanswered.add(seq)
        timer = self._timers.cause
        if timer in self._timers.pending:  # an interval, whose next turn is no repeat of this one
            timer = 0
        if timer:
            self._causes[seq] = timer
        limit = self._boot.settings.max_payload_bytes
        if len(args) > records.most_packed_bytes(limit):  # plainly too large: skip the trip
            self._arrived[seq] = Reply(seq, error=records.payload_too_large(target, "request", limit))
        else:
            self._queued.append(Call(seq, target, args, timer, self._cause_is_sure))
        return seq

    def cancel(self, seq: int) -> None:
        if seq in self._in_flight:
            self._cancels.append(Call(seq, records.CANCEL, b""))
        elif seq not in self._arrived:
            self._queued = deque(call for call in self._queued if call.seq != seq)
            self._arrived[seq] = Reply(seq, error=CallError("The call was aborted", code="ABORT_ERR"))

    def reply_to(self, seq: int) -> Reply:
        while seq not in self._arrived:
            self._pump(None)
        return self._deliver(seq)

    def next_leftover(self, timers: Timers) -> Leftover | Dropped | None:
        resumed = self._start is not None
        self._start = started, mark = self._start or (time.time() * 1000, timers.mark())
        if self._trial is not None and timers.were_set_since(self._trial):
            self._output.abort(WOULD_REPEAT)
        first, timers.cause, self._cause_is_sure, self._trial = timers.first(), 0, False, None
        if first is None or first[0] > started or first[1] > mark:
            if resumed:
                # Now, so that the timers are blamed and not every later cell.
                if len(records.encode(self.effects)) > self._boot.max_effect_bytes:
                    self._output.abort(records.too_many_effects(self._boot.max_effect_bytes))
                self._output.leftover(0)
            return None
        timer = timers.cause = first[2]
        self._cause_is_sure = True
        if timer in self._suspects:
            self._trial = timers.mark()
        self._output.leftover(timer)
        dropped = self._drop_timers == "all" or timer in self._drop_timers
        self.effects.append(effect := Dropped(timer) if dropped else Leftover(timer))
        return effect

    def next_event(self, timers: Timers | None) -> Reply | Fired | None:
        while True:
            first = timers.first() if timers and timers.pending else None
            wait = None if first is None else first[0] / 1000 - time.time()
            due = wait is not None and wait <= 0
            if due and self.unanswered:
                self._pump(0)
            # Timers and replies take turns, so that neither starves the other.
            if self._arrived and (self._timer_had_last_turn or not due):
                self._timer_had_last_turn = False
                seq = next(iter(self._arrived))
                self._timers.cause = self._causes.pop(seq, 0)
                return self._deliver(seq)
            if first and due:
                self._timer_had_last_turn = True
                self._cause_is_sure = bool(self._start and first[1] < self._start[1])
                self._timers.cause = first[2] if self._cause_is_sure else first[3]
                self.effects.append(fired := Fired(first[2]))
                return fired
            if first is None and not self.unanswered:
                return None
            self._pump(wait)

    def timer_returned(self) -> None:
        self._cause_is_sure = False

    def _deliver(self, seq: int) -> Reply:
        reply = self._arrived.pop(seq)
        self.unanswered.remove(seq)
        self.effects.append(reply if len(reply.packed) <= records.MAX_INLINE_BYTES else Reply(seq))
        return reply

    def _pump(self, timeout: float | None) -> None:
        """Send the calls that may go, then wait for news."""
        batch, self._cancels = self._cancels, []
        room = self._boot.settings.max_payload_bytes
        while self._queued and len(self._in_flight) < self._boot.max_concurrent_calls and room > 0:
            call = self._queued.popleft()
            room -= len(call.args)
            self._in_flight.add(call.seq)
            batch.append(call)
        if batch or (self._in_flight and not self._exchanges):
            self._exchanges += 1
            exchange = rpc.send(self._bridge, "exchange", {"calls": records.encode(batch)})
            next(exchange.__await__()).add_done_callback(self._on_replies)
        self._loop.pump(0 if room <= 0 else timeout)

    def _on_replies(self, exchange: "asyncio.Future[Any]") -> None:
        self._exchanges -= 1
        for reply in records.decode_replies(exchange.result().replies):
            self._in_flight.remove(reply.seq)
            self._arrived[reply.seq] = reply

    def source_of(self, position: int) -> str:
        answer = next(self._bridge.source(position=position).__await__())
        while not answer.done():
            self._loop.pump(None)
        return str(answer.result().source)

    def abandon(self) -> None:
        """The cell failed: what it had not sent stays unsent, and what it had may settle."""
        self._queued.clear()
        while self._in_flight:
            self._pump(None)


def refusal(error: CallError) -> GuestError:
    return GuestError(error.message, name=error.name, code=error.code, path=error.path)
