"""Time zone names and offsets from the tzdata package, never from the host."""

import re
from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import tzdata  # type: ignore[import-untyped]

_ROOT = Path(tzdata.__file__).parent
_FIXED_OFFSET = re.compile(r"([+-])([01][0-9]|2[0-3])(?::?([0-5][0-9]))?")
_YEAR_2 = -62_104_060_800
_YEAR_9000 = 221_845_392_000
_GREGORIAN_CYCLE = 146_097 * 86_400
_DAY = 86_400_000


@cache
def _names() -> dict[str, str]:
    listed = (_ROOT / "zones").read_bytes().decode().split()
    return {name.lower(): name for name in listed if name != "Factory"}


def find(name: str) -> str | None:
    """The zone's name in its proper case, or an offset as "+05:30"."""
    if offset := _FIXED_OFFSET.fullmatch(name):
        digits = f"{offset[2]}:{offset[3] or '00'}"
        return ("+" if digits == "00:00" else offset[1]) + digits
    return _names().get(name.lower()) if name.isascii() else None


def inhabited() -> list[str]:
    """One zone for each region of a country, without links and the Etc zones."""
    rows = (_ROOT / "zoneinfo" / "zone.tab").read_bytes().decode().splitlines()
    return [row.split("\t")[2] for row in rows if not row.startswith("#")]


@lru_cache(64)
def offsets(zone: str) -> Callable[[int], int]:
    """A function from an instant to the zone's offset then, both in milliseconds."""
    if zone == "UTC":
        return lambda _: 0
    if offset := _FIXED_OFFSET.fullmatch(zone):
        minutes = int(offset[1] + "1") * (int(offset[2]) * 60 + int(offset[3]))
        return lambda _: minutes * 60_000
    with (_ROOT / "zoneinfo" / zone).open("rb") as file:
        rules = ZoneInfo.from_file(file)

    def offset_at(instant: int) -> int:
        # JavaScript's years outrun datetime's. Before them nothing changes; after them the rules repeat.
        seconds = max(instant // 1000, _YEAR_2)
        if seconds > _YEAR_9000:
            seconds = _YEAR_9000 + (seconds - _YEAR_9000) % _GREGORIAN_CYCLE
        difference = datetime.fromtimestamp(seconds, rules).utcoffset()
        return int(difference.total_seconds()) * 1000 if difference else 0

    return offset_at


def changes(zone: str, start: float, end: float) -> list[float]:
    """The offset at `start`, then the instant and the new offset of each change in the days up to `end`."""
    offset_at = offsets(zone)
    offset = offset_at(int(start))
    found: list[float] = [offset]
    for day in range(int(start), int(end), _DAY):  # no zone has changed twice in a day
        if offset_at(day + _DAY) != offset:
            instant = day + bisect_left(range(day, day + _DAY), True, key=lambda at: offset_at(at) != offset)
            offset = offset_at(instant)
            found += [float(instant), offset]
    return found
