"""A moment in the past, as a person or a model writes it."""

import datetime
import re
import time

Moment = datetime.date | datetime.timedelta | float | str | None
FORMS = "a time ago (30m, 2h, 1d, 1w), today, yesterday, or a date and time (2027-01-31, 2027-01-31T09:00Z)"
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(
    r"(\d{1,12}(?:\.\d+)?) ?(s|secs?|m|mins?|h|hrs?|d|w|(?:second|minute|hour|day|week)s?)( ago)?"
)
_TIMESTAMP = re.compile(r"\d{9,11}(\.\d+)?")  # seconds since 1970, as JSON output gives them


def seconds(moment: Moment) -> float:
    """Seconds since 1970. A timedelta means that long ago, and None means 1970."""
    if isinstance(moment, str):
        return parse(moment)
    if isinstance(moment, datetime.timedelta):
        return time.time() - moment.total_seconds()
    if isinstance(moment, datetime.date):
        return parse(moment.isoformat())
    if moment is None or isinstance(moment, int | float):
        return float(moment or 0)
    raise TypeError(f"a moment is a datetime, a timedelta, seconds or text, not {type(moment).__name__}")


def parse(text: str) -> float:
    """Seconds since 1970. A time without a zone is local. Raises ValueError."""
    words = text.strip().lower()
    if ago := _AGO.fullmatch(words):
        return time.time() - float(ago[1]) * UNIT_SECONDS[ago[2][0]]
    if _TIMESTAMP.fullmatch(words):
        return float(words)
    if words in ("today", "yesterday"):
        day = datetime.date.today() - datetime.timedelta(days=words == "yesterday")
        return datetime.datetime.combine(day, datetime.time()).timestamp()
    try:
        return datetime.datetime.fromisoformat(words.upper()).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:80]!r} is not {FORMS}") from None


def written(seconds: float) -> str:
    """Text for `parse`. It is a microsecond early, so that rounding cannot skip the entry at that moment."""
    return datetime.datetime.fromtimestamp(seconds - 1e-6).astimezone().isoformat()
