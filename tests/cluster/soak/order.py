"""Whether answers fit one order that respects real time.

Everything that the soak changes only ever moves forward: a counter, a log, a file that is written once and
removed once. So each answer shows a version, the order is known, and the check needs no search. If each
thing fits one order, then so do all of them together (Herlihy and Wing, 1990).
"""

import math
from dataclasses import dataclass

NEVER = math.inf


@dataclass(frozen=True)
class Event:
    """A change that made this version, or a read that saw it. A change of unknown fate ends `NEVER`."""

    version: int
    is_read: bool
    began: float
    ended: float
    story: str = ""


def check_order(thing, events):
    """Version 0 is there from the start. A change that was refused is no event, so nobody may see it."""
    made, latest = {0}, None
    for event in sorted(events, key=lambda each: (each.version, each.is_read, each.began)):
        if event.is_read:
            assert event.version in made, f"{thing}: a read saw what no change made: {event}"
        else:
            assert event.version not in made, f"{thing}: two changes made one version: {event}"
            made.add(event.version)
        # Reads of one version are sorted by their start, so they never contradict each other.
        if latest and event.ended < latest.began:
            raise AssertionError(f"{thing}: {latest} began after {event} had ended, but is older")
        if not latest or event.began > latest.began:
            latest = event
