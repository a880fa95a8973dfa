"""Checks the effects that an isolate reports against the calls that the daemon saw."""

from collections.abc import Set

from computerd.protocol import records
from computerd.protocol.records import Called, Reply


def confirm(
    reported: bytes, calls: dict[int, tuple[Called, Called]], replies: dict[int, Reply], waiting: Set[int]
) -> bytes:
    """The effects for the log. Raises ValueError unless they tell of the calls just as they were made.

    `calls` has each as it must be reported, and as it is to be logged. Only those `waiting` lack an answer.
    """
    effects = records.decode_effects(reported)
    unanswered: set[int] = set()
    seq, changed = 0, False
    for at, effect in enumerate(effects):
        if type(effect) is Called:
            # One that was refused before it was read may hold anything, so its arguments are not kept.
            expected, logged = calls.get(seq) or (effect, records.concealed(effect, b""))
            if effect != expected:
                raise ValueError("a call differs")
            if logged is not expected:
                effects[at], changed = logged, True
            unanswered.add(seq)
            seq += 1
        elif type(effect) is Reply:
            is_true = effect == replies.get(effect.seq) if effect.seq in calls else effect.error
            if not is_true or effect.seq not in unanswered:
                raise ValueError("an answer differs")
            unanswered.remove(effect.seq)
        elif type(effect) is records.Cancelled:
            raise ValueError("only the daemon cancels timers")
    if unanswered != waiting or next(reversed(calls), -1) >= seq:
        raise ValueError("a call or an answer is left out")
    return records.encode(effects) if changed else reported


def recall(stored: bytes) -> tuple[dict[int, tuple[Called, Called]], dict[int, Reply]]:
    """The `calls` and `replies` of effects that were confirmed when their cell was parked."""
    try:
        effects = records.decode_effects(stored)
    except records.Malformed:  # the isolate will say so
        effects = []
    calls = enumerate((effect, effect) for effect in effects if type(effect) is Called)
    return dict(calls), {effect.seq: effect for effect in effects if type(effect) is Reply}
