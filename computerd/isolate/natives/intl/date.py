"""Formats instants. A spec is [language tag, ICU pattern, dateStyle or null, time zone].

Offsets come from tzdata. ICU has its own, older copy of the zones, and is asked to name a zone only at
instants where the two agree; elsewhere the zone is shown as an offset from GMT.
"""

import json
import re
from functools import cache, lru_cache

from computerd.errors import GuestError
from computerd.isolate.natives.intl import zones
from computerd.isolate.natives.intl.date_patterns import open_styled, skeleton_of
from computerd.isolate.natives.intl.icu import (
    NULL,
    Handle,
    Span,
    c,
    cached_by_spec,
    call,
    create,
    declare,
    decode,
    ffi,
    read_text,
)
from computerd.isolate.natives.intl.locales import locale_id, unicode_type
from computerd.isolate.natives.intl.parts import DATE_FIELDS, text_and_spans

declare("""
    void *ucal_open(const char16_t *, int, const char *, int, int *);
    void ucal_close(void *);
    const char *ucal_getType(void *, int *);
    void ucal_setGregorianChange(void *, double, int *);
    void ucal_setMillis(void *, double, int *);
    int ucal_getAttribute(void *, int);
    int ucal_getDayOfWeekType(void *, int, int *);
    int ucal_get(void *, int, int *);
    int ucal_getCanonicalTimeZoneID(const char16_t *, int, char16_t *, int, int8_t *, int *);
    void udat_applyPattern(void *, int8_t, const char16_t *, int);
    void udat_setCalendar(void *, void *);
    int udat_formatForFields(void *, double, char16_t *, int, void *, int *);
    void *ufieldpositer_open(int *);
    int ufieldpositer_next(void *, int *, int *);
    void *udtitvfmt_open(const char *, const char16_t *, int, const char16_t *, int, int *);
    void udtitvfmt_close(void *);
    void *udtitvfmt_openResult(int *);
    void udtitvfmt_formatCalendarToResult(void *, void *, void *, void *, int *);
    void *udtitvfmt_resultAsValue(void *, int *);
""")

_BY_PATTERN = -2
_ZONE_OFFSET, _DST_OFFSET = 15, 16
_BEFORE_ALL_DATES = -(2.0**53)
_SEASONS = 1_736_899_200_000, 1_752_537_600_000  # the middle of January and of July 2025
_SETTING_PREFIX = re.compile(r"^:?(?:.*/zoneinfo/)?(?:posix/)?")
_POSIX_ZONE = re.compile(r"[A-Za-z]{3,}([+-]?[0-9]{1,2})")

_positions = call(c.ufieldpositer_open)
_range_result = call(c.udtitvfmt_openResult)


def _calendar(tag: str, zone: str) -> Handle:
    calendar = create(c.ucal_open, c.ucal_close, zone, -1, locale_id(tag), 0)
    if decode(call(c.ucal_getType, calendar)) == "gregorian":
        call(c.ucal_setGregorianChange, calendar, _BEFORE_ALL_DATES)  # JavaScript has no Julian dates
    return calendar


def default_calendar(tag: str) -> str:
    return unicode_type("ca", decode(call(c.ucal_getType, _calendar(tag, "UTC"))))


def week_info(tag: str) -> dict[str, object]:
    """Days count from Monday as 1. ICU's count from Sunday."""
    calendar, first_day, minimal_days = _calendar(tag, "UTC"), 1, 2
    weekend = [day for day in range(1, 8) if call(c.ucal_getDayOfWeekType, calendar, day % 7 + 1)]
    return {
        "firstDay": c.ucal_getAttribute(calendar, first_day) - 1 or 7,
        "weekend": weekend,
        "minimalDays": c.ucal_getAttribute(calendar, minimal_days),
    }


def _icu_name(zone: str) -> str | None:
    try:
        return read_text(
            lambda out, size, status: c.ucal_getCanonicalTimeZoneID(zone, -1, out, size, NULL, status)
        )
    except GuestError:
        return None


def find_zone(name: str) -> tuple[str, str] | None:
    """The zone to put in a spec, and the name that resolvedOptions() reports."""
    zone = zones.find(name)
    if zone is None:
        return None
    canonical = _icu_name(zone) or zone
    return ("UTC", "UTC") if canonical in ("Etc/UTC", "Etc/GMT") else (zone, canonical)


def zone_of_setting(setting: str) -> tuple[str, str] | None:
    """The same for a value of TZ. That is a name in its proper case, or hours west of Greenwich: JST-9."""
    name = _SETTING_PREFIX.sub("", setting)
    if zones.find(name) == name and name[0] not in "+-":
        return find_zone(name)
    if posix := _POSIX_ZONE.fullmatch(name):
        hours = -int(posix[1])
        return find_zone(f"{hours:+03}" if hours else "UTC")
    return None


def zone_title(zone: str, instant: float) -> str:
    """What Date's toString calls the zone. V8 gives today's name for standard or for summer time."""
    if zone == "UTC":
        return "Coordinated Universal Time"
    named = _format(json.dumps(["en-US", "zzzz", None, zone]))
    is_summer = named.is_summer(int(instant))
    like = next((each for each in _SEASONS if named.is_summer(each) == is_summer), int(instant))
    return named.write(like, NULL)


@cache
def zone_names() -> list[str]:
    return sorted({_icu_name(zone) or zone for zone in zones.inhabited()})


def _fixed_zone(offset: int) -> str:
    minutes, seconds = divmod(abs(offset) // 1000, 60)
    return f"GMT{'-' if offset < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


@lru_cache(64)
def _formatter(tag: str, pattern: str, date_style: str | None, zone: str) -> Handle:
    if date_style is None:
        by_pattern = (_BY_PATTERN, _BY_PATTERN, locale_id(tag), zone, -1, pattern, -1)
        formatter = create(c.udat_open, c.udat_close, *by_pattern)
    else:  # a style may also choose numerals, such as Hebrew letters, which no pattern can say
        formatter = open_styled(tag, date_style, None, zone)
        c.udat_applyPattern(formatter, 0, pattern, -1)
    c.udat_setCalendar(formatter, _calendar(tag, zone))
    return formatter


@lru_cache(16)
def _range_formatter(tag: str, pattern: str, zone: str) -> tuple[Handle, Handle, Handle]:
    formatter = create(
        c.udtitvfmt_open, c.udtitvfmt_close, locale_id(tag), skeleton_of(pattern), -1, zone, -1
    )
    return formatter, _calendar(tag, zone), _calendar(tag, zone)


class _Format:
    def __init__(self, tag: str, pattern: str, date_style: str | None, zone: str) -> None:
        self.tag, self.pattern, self.date_style, self.zone = tag, pattern, date_style, zone
        self.offset_at = zones.offsets(zone)
        self.shows_zone = bool(re.search("[zZOvVxX]", skeleton_of(pattern)))
        self.icu_rules = _calendar("en", zone) if self.shows_zone and _icu_name(zone) else None

    def _icu_agrees(self, instant: int) -> bool:
        if self.icu_rules is None:
            return False
        call(c.ucal_setMillis, self.icu_rules, instant)
        offset = call(c.ucal_get, self.icu_rules, _ZONE_OFFSET) + call(
            c.ucal_get, self.icu_rules, _DST_OFFSET
        )
        return bool(offset == self.offset_at(instant))

    def is_summer(self, instant: int) -> bool:
        if self.icu_rules is None:
            return False
        call(c.ucal_setMillis, self.icu_rules, instant)
        return bool(call(c.ucal_get, self.icu_rules, _DST_OFFSET))

    def place(self, instant: int) -> tuple[str, int]:
        """A zone and an instant with which ICU shows the right wall-clock time."""
        if not self.shows_zone:
            return "UTC", instant + self.offset_at(instant)
        return (self.zone if self._icu_agrees(instant) else _fixed_zone(self.offset_at(instant))), instant

    def write(self, instant: int, positions: Handle) -> str:
        zone, instant = self.place(instant)
        formatter = _formatter(self.tag, self.pattern, self.date_style, zone)
        return read_text(
            lambda out, size, status: c.udat_formatForFields(formatter, instant, out, size, positions, status)
        )


_format = cached_by_spec(_Format)


def text(spec: str, instant: int) -> str:
    return _format(spec).write(instant, NULL)


def parts(spec: str, instant: int) -> tuple[str, list[Span]]:
    written = _format(spec).write(instant, _positions)
    start, end = ffi.new("int *"), ffi.new("int *")
    spans = []
    while (field := c.ufieldpositer_next(_positions, start, end)) >= 0:
        if field in DATE_FIELDS:
            spans.append((DATE_FIELDS[field], start[0], end[0]))
    return written, spans


def range_parts(spec: str, start: int, end: int) -> tuple[str, list[Span]] | None:
    """None if ICU cannot show both ends in one zone."""
    chosen = _format(spec)
    (zone, start), (end_zone, end) = chosen.place(start), chosen.place(end)
    if zone != end_zone:
        return None
    formatter, first, last = _range_formatter(chosen.tag, chosen.pattern, zone)
    call(c.ucal_setMillis, first, start)
    call(c.ucal_setMillis, last, end)
    call(c.udtitvfmt_formatCalendarToResult, formatter, first, last, _range_result)
    return text_and_spans(call(c.udtitvfmt_resultAsValue, _range_result))
