"""Chooses the ICU pattern for a set of DateTimeFormat options."""

import re
from functools import lru_cache

from computerd.isolate.natives.intl.icu import NULL, Handle, c, call, create, declare, read_text
from computerd.isolate.natives.intl.locales import locale_id

declare("""
    void *udat_open(int, int, const char *, const char16_t *, int, const char16_t *, int, int *);
    void udat_close(void *);
    int udat_toPattern(void *, int8_t, char16_t *, int, int *);
    void *udatpg_open(const char *, int *);
    void udatpg_close(void *);
    int udatpg_getDefaultHourCycle(void *, int *);
    int udatpg_getBestPatternWithOptions(void *, const char16_t *, int, int, char16_t *, int, int *);
    int udatpg_getSkeleton(void *, const char16_t *, int, char16_t *, int, int *);
    int udatpg_getFieldDisplayName(void *, int, int, char16_t *, int, int *);
""")

_HOUR_SYMBOLS = {"h11": "K", "h12": "h", "h23": "H", "h24": "k"}  # in the order of UDateFormatHourCycle
_STYLES = {None: -1, "full": 0, "long": 1, "medium": 2, "short": 3}
_MATCH_HOUR_FIELD_LENGTH = 1 << 11


@lru_cache(32)
def generator(tag: str) -> Handle:
    return create(c.udatpg_open, c.udatpg_close, locale_id(tag))


def default_hour_cycle(tag: str) -> str:
    return list(_HOUR_SYMBOLS)[int(call(c.udatpg_getDefaultHourCycle, generator(tag)))]


def skeleton_of(pattern: str) -> str:
    """The fields of a pattern, without its literal text."""
    return read_text(c.udatpg_getSkeleton, NULL, pattern, -1)


def for_skeleton(tag: str, skeleton: str, hour_cycle: str | None) -> str:
    """In the skeleton, "j" stands for the hour."""
    hour = _HOUR_SYMBOLS[hour_cycle] if hour_cycle else "j"
    wanted = (skeleton.replace("j", hour), -1, _MATCH_HOUR_FIELD_LENGTH)
    pattern = read_text(c.udatpg_getBestPatternWithOptions, generator(tag), *wanted)
    # The generator keeps to twelve or twenty-four hours, but numbers them as the locale does.
    return re.sub(r"('[^']*')|[hHkK]", lambda match: match[1] or hour, pattern) if hour_cycle else pattern


def open_styled(tag: str, date_style: str | None, time_style: str | None, zone: str) -> Handle:
    styles = (_STYLES[time_style], _STYLES[date_style])
    return create(c.udat_open, c.udat_close, *styles, locale_id(tag), zone, -1, NULL, 0)


def for_styles(tag: str, date_style: str | None, time_style: str | None, hour_cycle: str | None) -> str:
    pattern = read_text(c.udat_toPattern, open_styled(tag, date_style, time_style, "UTC"), 0)
    skeleton = skeleton_of(pattern)
    if hour_cycle is None or _HOUR_SYMBOLS[hour_cycle] in skeleton:
        return pattern
    return for_skeleton(tag, re.sub("[hHkK]", "j", re.sub("[abB]", "", skeleton)), hour_cycle)
