"""Lists and relative times."""

from computerd.isolate.natives.intl.icu import (
    NULL,
    Handle,
    Span,
    c,
    cached_by_spec,
    call,
    create,
    declare,
    ffi,
    utf16,
)
from computerd.isolate.natives.intl.locales import locale_id
from computerd.isolate.natives.intl.parts import text_and_spans, text_of

declare("""
    void *ulistfmt_openForType(const char *, int, int, int *);
    void ulistfmt_close(void *);
    void *ulistfmt_openResult(int *);
    void ulistfmt_formatStringsToResult(void *, char16_t **, int *, int, void *, int *);
    void *ulistfmt_resultAsValue(void *, int *);
    void *unum_open(int, const char16_t *, int, const char *, void *, int *);
    void unum_setAttribute(void *, int, int);
    void *ureldatefmt_open(const char *, void *, int, int, int *);
    void ureldatefmt_close(void *);
    void *ureldatefmt_openResult(int *);
    void ureldatefmt_formatToResult(void *, double, int, void *, int *);
    void ureldatefmt_formatNumericToResult(void *, double, int, void *, int *);
    void *ureldatefmt_resultAsValue(void *, int *);
""")

# Each is in the order of ICU's enumeration.
_LIST_TYPES = ("conjunction", "disjunction", "unit")
_STYLES = ("long", "short", "narrow")
_TIME_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")

_DECIMAL = 1
_MINIMUM_GROUPING_DIGITS, _AS_THE_LOCALE_DOES = 22, -2
_NO_CAPITALIZATION = 0x100

_list_result = call(c.ulistfmt_openResult)
_relative_result = call(c.ureldatefmt_openResult)


@cached_by_spec
def _list_formatter(tag: str, kind: str, style: str) -> Handle:
    options = (_LIST_TYPES.index(kind), _STYLES.index(style))
    return create(c.ulistfmt_openForType, c.ulistfmt_close, locale_id(tag), *options)


def list_gaps(spec: str, items: list[str]) -> list[str]:
    """The text before each item and after the last. It may depend on the item, as Spanish "y" does."""
    pointers, lengths = zip(*(utf16(item or " ") for item in items), strict=True)  # ICU skips empty items
    call(c.ulistfmt_formatStringsToResult, _list_formatter(spec), pointers, lengths, len(items), _list_result)
    text, spans = text_and_spans(call(c.ulistfmt_resultAsValue, _list_result))
    units, length = utf16(text)
    edges = [0, *(edge for _, start, end in spans for edge in (start, end)), length]
    return [
        str(ffi.unpack(units + start, end - start))
        for start, end in zip(edges[::2], edges[1::2], strict=True)
    ]


@cached_by_spec
def _relative_formatter(tag: str, style: str) -> Handle:
    numbers = call(c.unum_open, _DECIMAL, NULL, 0, locale_id(tag), NULL)  # the formatter will own it
    c.unum_setAttribute(numbers, _MINIMUM_GROUPING_DIGITS, _AS_THE_LOCALE_DOES)
    options = (_STYLES.index(style), _NO_CAPITALIZATION)
    return create(c.ureldatefmt_open, c.ureldatefmt_close, locale_id(tag), numbers, *options)


def _relative_time(spec: str, amount: float, unit: str, allow_words: bool) -> Handle:
    write = c.ureldatefmt_formatToResult if allow_words else c.ureldatefmt_formatNumericToResult
    call(write, _relative_formatter(spec), amount, _TIME_UNITS.index(unit), _relative_result)
    return call(c.ureldatefmt_resultAsValue, _relative_result)


def relative_text(spec: str, amount: float, unit: str, allow_words: bool) -> str:
    return text_of(_relative_time(spec, amount, unit, allow_words))


def relative_parts(spec: str, amount: float, unit: str, allow_words: bool) -> tuple[str, list[Span]]:
    return text_and_spans(_relative_time(spec, amount, unit, allow_words))
