"""Case mapping and text boundaries."""

from array import array

from computerd.isolate.natives.intl.icu import (
    NULL,
    Handle,
    c,
    cached_by_spec,
    call,
    create,
    declare,
    read_text,
    utf16,
)
from computerd.isolate.natives.intl.locales import locale_id

declare("""
    int u_strToUpper(char16_t *, int, const char16_t *, int, const char *, int *);
    int u_strToLower(char16_t *, int, const char16_t *, int, const char *, int *);
    void *ubrk_open(int, const char *, const char16_t *, int, int *);
    void ubrk_close(void *);
    void ubrk_setText(void *, const char16_t *, int, int *);
    int ubrk_next(void *);
    int ubrk_getRuleStatus(void *);
""")

_GRANULARITIES = {"grapheme": 0, "word": 1, "sentence": 3}
_DONE = -1
_FIRST_WORD_STATUS = 100


def change_case(language: str, text: str, upper: bool) -> str:
    write = c.u_strToUpper if upper else c.u_strToLower
    return read_text(lambda out, size, status: write(out, size, *utf16(text), language.encode(), status))


@cached_by_spec
def _breaker(tag: str, granularity: str) -> Handle:
    return create(c.ubrk_open, c.ubrk_close, _GRANULARITIES[granularity], locale_id(tag), NULL, 0)


def segment_ends(spec: str, text: str) -> bytes:
    """One uint32 for each segment: its end times two, plus one if it is like a word."""
    breaker = _breaker(spec)
    units, length = utf16(text)
    call(c.ubrk_setText, breaker, units, length)
    ends = array("I")
    while (end := c.ubrk_next(breaker)) != _DONE:
        ends.append(end * 2 + (c.ubrk_getRuleStatus(breaker) >= _FIRST_WORD_STATUS))
    call(c.ubrk_setText, breaker, NULL, 0)  # it must not point at `units` once they are freed
    return ends.tobytes()
