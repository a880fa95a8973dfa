"""The live tape: it asks the world, through the bridge, and writes down what it hears."""

import asyncio
import os
from collections import deque
from typing import Any

from computerd import rpc
from computerd.errors import GuestError
from computerd.isolate.loop import PumpedLoop
from computerd.isolate.output import Output
from computerd.isolate.tape import END_SEQ, INNER_CALLS, RUN_KINDS, Run, answer_inner, ask_inner
from computerd.isolate.timers import Timers
from computerd.protocol import control, records
from computerd.protocol.records import Call, CallError, Dropped, Effect, Fired, Leftover, Reply

MAX_TICK_EFFECTS = 1000  # then it ends, so that a timer which records much is the one that fails


class Parked(Exception):
    """Every call that is left waits for an answer from outside. No timer holds the cell up."""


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
        self._job = job
        self.effects: list[Effect] = []
        self.runs: dict[int, Run] = {}
        self.unanswered: set[int] = set()
        self._calls = self._random_bytes = 0
        self._queued: deque[Call] = deque()  # beyond the concurrency limit, or made in this turn
        self._cancels: list[Call] = []
        self._in_flight: set[int] = set()
        self._waiting: set[int] = set()
        self._exchanges = 0
        self._arrived: dict[int, Reply] = {}
        self._timer_had_last_turn = self._noted_step = False
        self._newest_earlier_timer = timers.newest
        self._earlier_timers_fired: set[int] = set()

    def resume(self, effects: list[Effect], runs: dict[int, Run], unanswered: set[int], seq: int) -> Reply:
        """Go on from where the cell was parked. Call `seq` settles first, even if timers are overdue."""
        self.effects, self.runs, self.unanswered = effects, runs, unanswered
        self._calls = sum(type(effect) is records.Called for effect in effects)
        self._noted_step = records.Stepped() in effects
        fired = {effect.timer for effect in effects if type(effect) is Fired}
        self._earlier_timers_fired = {timer for timer in fired if timer <= self._newest_earlier_timer}
        self._waiting, self._in_flight = unanswered - {seq, END_SEQ}, {seq}
        self._loop.result_of(self._bridge.resume())
        while self._in_flight:
            self._pump(None)
        if seq in self._waiting:  # it was approved, and its function has raised `Wait`
            raise Parked
        return self._deliver(seq)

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
        if target in INNER_CALLS:
            return ask_inner(self, target)
        seq = self._calls
        self._calls += 1
        self.effects.append(records.called(target, args))
        self.unanswered.add(seq)
        limit = self._boot.settings.max_payload_bytes
        if len(args) > records.most_packed_bytes(limit):  # plainly too large: skip the trip
            self._arrived[seq] = Reply(seq, error=records.payload_too_large(target, "request", limit))
        else:
            self._queued.append(Call(seq, target, args, bool(self._earlier_timers_fired)))
        return seq

    def cancel(self, seq: int) -> None:
        if seq in self._in_flight:
            self._cancels.append(Call(seq, records.CANCEL, b""))
        elif seq not in self._arrived and seq not in self._waiting:
            self._queued = deque(call for call in self._queued if call.seq != seq)
            self._arrived[seq] = Reply(seq, error=CallError("The call was aborted", code="ABORT_ERR"))

    def note_piece(self, index: int, data: bytes, destination: bytes) -> None:
        self._output.send(control.PIECE, records.encode(records.Piece(self._calls, index, data, destination)))

    def reply_to(self, seq: int) -> Reply:
        while seq not in self._arrived:
            self._pump(None)
        return self._deliver(seq)

    def next_leftover(self, timers: Timers) -> Leftover | Dropped | None:
        """A tick ends with the first timer that makes a call, so a later one's failure cannot undo that."""
        job = self._job
        if job.kind == "code" or self._calls or len(self.effects) > MAX_TICK_EFFECTS:
            return None
        timer = timers.due(job.timers_before)
        if timer is None:
            return None
        self._announce(timer)
        self._note_step(timers)
        self.effects.append(effect := Dropped(timer) if job.kind == "drop timers" else Leftover(timer))
        return effect

    def next_event(self, timers: Timers | None) -> Reply | Fired | None:
        if inner := answer_inner(self, timers):
            return inner
        while True:
            if self._waiting and not (self._arrived or self._in_flight or self._queued):
                raise Parked
            first = timers.first() if timers and timers.pending else None
            wait = (first.due - timers.now()) / 1000 if timers and first else None
            due = wait is not None and wait <= 0
            if due and self.unanswered:
                self._pump(0)
            # Timers and replies take turns, so that neither starves the other.
            if self._arrived and (self._timer_had_last_turn or not due):
                self._timer_had_last_turn = False
                return self._deliver(next(iter(self._arrived)))
            if timers and first and due:
                self._note_step(timers)
                return self._fire(first.timer)
            if first is None and self.unanswered <= {END_SEQ}:
                return None
            self._pump(wait)

    def _note_step(self, timers: Timers) -> None:
        if timers.has_seen_step and not self._noted_step:
            self._noted_step = True
            self.effects.append(records.Stepped())

    def _fire(self, timer: int) -> Fired:
        self._timer_had_last_turn = True
        self._announce(timer)
        self.effects.append(fired := Fired(timer))
        return fired

    def _announce(self, timer: int) -> None:
        """The daemon has to know which older timers fire here, even if the isolate is then killed."""
        if timer <= self._newest_earlier_timer and timer not in self._earlier_timers_fired:
            self._earlier_timers_fired.add(timer)
            self._output.timer_fires(timer)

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
        timeout = 0 if room <= 0 else timeout
        self._loop.pump(timeout, expects_answer=bool(self._in_flight) and timeout != 0)

    def _on_replies(self, exchange: "asyncio.Future[Any]") -> None:
        self._exchanges -= 1
        for reply in records.decode_replies(exchange.result().replies):
            self._in_flight.remove(reply.seq)
            if reply.packed or reply.error:
                self._arrived[reply.seq] = reply
            else:
                self._waiting.add(reply.seq)

    def source_of(self, position: int) -> str:
        return str(self._loop.result_of(self._bridge.source(position=position)).source)

    def abandon(self) -> None:
        """The cell failed: what it had not sent stays unsent, and what it had may settle."""
        self._queued.clear()
        while self._in_flight:
            self._pump(None)


def refusal(error: CallError) -> GuestError:
    return GuestError(error.message, name=error.name, code=error.code, path=error.path)
