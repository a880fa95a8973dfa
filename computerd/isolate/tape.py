"""A cell's effects: what it learns from outside, in order.

One execution serves a live run and a replay. It asks a `Tape` for everything that it cannot compute.
`Recorder` (recorder.py) finds out and writes it down; `Player` reads it back.
"""

from collections.abc import Callable
from typing import NoReturn, Protocol, TypeVar

from computerd.isolate.late_answers import Fetch
from computerd.isolate.timers import Timers
from computerd.protocol import describe, records, values
from computerd.protocol.records import Called, Cancelled, Dropped, Effect, Fired, Leftover, Reply

Run = records.Clock | records.Random
RUN_KINDS = records.Clock, records.Performance, records.Random  # as numbered in nondeterminism.js
CLOCK = 0
# Calls that never leave the isolate, and are no effects. The first is answered once no microtask is left,
# and the second once the code has its value and no other call is left.
TURN_SEQ, END_SEQ = -1, -2
INNER_CALLS = {"turn": TURN_SEQ, "end": END_SEQ}
Wanted = TypeVar("Wanted", bound=Effect)


class Tape(Protocol):
    unanswered: set[int]
    runs: dict[int, Run]  # the open run of each kind, whose reads the guest is counting

    def open_run(self, kind: int, value: float | None) -> Run:
        """Live, a clock's new `value`; a seed needs none."""

    def close_run(self, kind: int, reads: int) -> None: ...

    def random_bytes(self, size: int) -> bytes: ...

    def call(self, target: str, args: bytes) -> int: ...

    def cancel(self, seq: int) -> None: ...

    def note_piece(self, index: int, data: bytes, destination: bytes) -> None: ...

    def reply_to(self, seq: int) -> Reply:
        """Wait for this one reply."""

    def next_leftover(self, timers: Timers) -> Leftover | Dropped | Cancelled | None:
        """The next step of a tick. Logs of format 1 have these at the start of a cell."""

    def next_event(self, timers: Timers | None) -> Reply | Fired | None:
        """Wait for any reply or timer. None if nothing can happen."""


def ask_inner(tape: Tape, target: str) -> int:
    tape.unanswered.add(seq := INNER_CALLS[target])
    return seq


def answer_inner(tape: Tape, timers: Timers | None) -> Reply | None:
    """Timers are given for as long as the code's value is awaited."""
    is_end = timers is None and tape.unanswered == {END_SEQ}
    if not is_end and TURN_SEQ not in tape.unanswered:
        return None
    tape.unanswered.remove(seq := END_SEQ if is_end else TURN_SEQ)
    return Reply(seq, values.PACKED_NULL)


class Player:
    """Replays cells one after another. A mismatch goes to `diverge`, which never returns."""

    def __init__(self, diverge: Callable[[str], NoReturn], fetch: Fetch = lambda _: {}) -> None:
        self._diverge = diverge
        self._fetch = fetch
        self.unanswered: set[int] = set()
        self.runs: dict[int, Run] = {}
        self._effects: list[Effect] = []
        self._payloads: dict[int, bytes] = {}
        self._position = self._at = self._calls = 0
        self._place = ""
        self._stepped = False

    def load(self, position: int, cell: records.RecordedCell) -> None:
        """A tick has the position of the cell before it, and a rewind must cut that too."""
        self._position = position
        self._place = "the timers after cell" if cell.is_tick else "cell"
        self._at = self._calls = 0
        self._payloads = cell.payloads or {}
        self._stepped = False
        try:
            self._effects = records.decode_effects(cell.effects) if cell.effects else []
        except records.Malformed as error:
            self.mismatch("its effects", f"unreadable data ({error})", "nothing that could match it")

    def finish(self, value: bytes, digest: bytes) -> None:
        if self._at < len(self._effects):
            self._unexpected("the end of the cell")
        if records.digest(value) != digest:
            known = len(digest) < records.DIGEST_BYTES
            recorded = describe.preview(digest) if known else f"a value with digest {digest.hex()}"
            self.mismatch("its result", recorded if digest else "no value", describe.preview(value))

    def mismatch(self, where: str, recorded: str, happened: str) -> NoReturn:
        place = f"{self._place} {self._position}, at {where}"
        self._diverge(f"Replay diverged in {place}: recorded {recorded}, but got {happened}.")

    def _unexpected(self, happened: str, at: int | None = None) -> NoReturn:
        at = self._at if at is None else at
        recorded = describe.effect(self._effects[at]) if at < len(self._effects) else "no more effects"
        self.mismatch(f"effect {at + 1}", recorded, happened)

    def _peek(self) -> Effect | None:
        return self._effects[self._at] if self._at < len(self._effects) else None

    def _take(self, kind: type[Wanted], happened: str) -> Wanted:
        effect = self._peek()
        if type(effect) is not kind:
            self._unexpected(happened)
        self._at += 1
        return effect

    def open_run(self, kind: int, value: float | None) -> Run:
        wanted = RUN_KINDS[kind]
        run: Run = self._take(wanted, f"a read of {wanted.__struct_config__.tag}")  # type: ignore[assignment]
        if run.count < 1 or (isinstance(run.value, bytes) and len(run.value) != records.SEED_BYTES):
            self._unexpected("a read that it cannot answer", self._at - 1)
        self.runs[kind] = run
        return run

    def close_run(self, kind: int, reads: int) -> None:
        run = self.runs.pop(kind)
        if reads != run.count:
            at = next(at for at, effect in enumerate(self._effects) if effect is run)
            self._unexpected(f"{reads} reads", at)

    def random_bytes(self, size: int) -> bytes:
        happened = f"a request for {size} random bytes"
        recorded = self._take(records.RandomBytes, happened).value
        if len(recorded) != size:
            self._unexpected(happened, self._at - 1)
        return recorded

    def call(self, target: str, args: bytes) -> int:
        if target in INNER_CALLS:
            return ask_inner(self, target)
        happened: Called = records.called(target, args)
        recorded = self._peek()
        if recorded != happened and not (
            type(recorded) is Called and recorded == records.concealed(happened, recorded.args)
        ):
            self._unexpected(describe.effect(happened))
        self._at += 1
        self.unanswered.add(self._calls)
        self._calls += 1
        return self._calls - 1

    def cancel(self, seq: int) -> None:
        """What came of it is in the recorded reply."""

    def note_piece(self, index: int, data: bytes, destination: bytes) -> None:
        """The write that it is part of has been made."""

    def reply_to(self, seq: int) -> Reply:
        return self._reply({seq}, f"a wait for call {seq + 1}")

    def _reply(self, awaited: set[int], happened: str) -> Reply:
        reply = self._take(Reply, happened)
        if reply.seq not in awaited:
            self._unexpected(happened, self._at - 1)
        if not reply.packed and not reply.error:
            if reply.seq not in self._payloads:
                self._payloads |= self._fetch(reply.seq)
            if reply.seq not in self._payloads:
                self._unexpected("no stored answer for it", self._at - 1)
            reply = Reply(reply.seq, self._payloads.pop(reply.seq))  # the effects must not keep it
        self.unanswered.remove(reply.seq)
        return reply

    def next_leftover(self, timers: Timers) -> Leftover | Dropped | Cancelled | None:
        effect = self._peek_past_step()
        if isinstance(effect, Cancelled):
            self._at += 1
            return effect
        if not isinstance(effect, Leftover | Dropped):
            return None
        self._take_timer(effect.timer, timers)
        return effect

    def next_event(self, timers: Timers | None) -> Reply | Fired | None:
        if inner := answer_inner(self, timers):
            return inner
        effect = self._peek_past_step()
        if isinstance(effect, Fired) and timers is not None:
            self._take_timer(effect.timer, timers)
            return effect
        return self._reply(self.unanswered, "a wait for a call or timer")

    def _take_timer(self, timer: int, timers: Timers) -> None:
        first = timers.first()
        in_any_order = self._stepped or timers.has_seen_step
        if first is None or (timer not in timers.pending if in_any_order else timer != first.timer):
            self._unexpected(f"timer #{first.timer} as the next due" if first else "no pending timer")
        self._at += 1

    def _peek_past_step(self) -> Effect | None:
        if type(self._peek()) is records.Stepped:
            self._stepped = True
            self._at += 1
        return self._peek()
