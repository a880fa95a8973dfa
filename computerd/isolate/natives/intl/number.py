"""Numbers and their plural categories. A spec is [language tag, ICU number skeleton].

A value is a number, or a decimal numeral where a double would lose something.
"""

from computerd.isolate.natives.intl.icu import (
    NULL,
    Handle,
    Span,
    c,
    cached_by_spec,
    call,
    create,
    declare,
    read_names,
    read_text,
)
from computerd.isolate.natives.intl.locales import locale_id
from computerd.isolate.natives.intl.parts import text_and_spans, text_of

declare("""
    void *unumf_openForSkeletonAndLocale(const char16_t *, int, const char *, int *);
    void unumf_close(void *);
    void *unumf_openResult(int *);
    void unumf_formatDouble(void *, double, void *, int *);
    void unumf_formatDecimal(void *, const char *, int, void *, int *);
    int unumf_resultToString(void *, char16_t *, int, int *);
    void *unumf_resultAsValue(void *, int *);
    void *unumrf_openForSkeletonWithCollapseAndIdentityFallback(
        const char16_t *, int, int, int, const char *, void *, int *);
    void unumrf_close(void *);
    void *unumrf_openResult(int *);
    void unumrf_formatDecimalRange(void *, const char *, int, const char *, int, void *, int *);
    void *unumrf_resultAsValue(void *, int *);
    int ucurr_getDefaultFractionDigits(const char16_t *, int *);
    void *uplrules_openForType(const char *, int, int *);
    void uplrules_close(void *);
    void *uplrules_getKeywords(void *, int *);
    int uplrules_selectFormatted(void *, void *, char16_t *, int, int *);
    int uplrules_selectForRange(void *, void *, char16_t *, int, int *);
""")

_COLLAPSE_AUTO = 0
_EQUAL_ENDS_AS_APPROXIMATELY = 2

_result = call(c.unumf_openResult)
_range_result = call(c.unumrf_openResult)


@cached_by_spec
def _formatter(tag: str, skeleton: str) -> Handle:
    return create(c.unumf_openForSkeletonAndLocale, c.unumf_close, skeleton, -1, locale_id(tag))


@cached_by_spec
def _range_formatter(tag: str, skeleton: str) -> Handle:
    opener = c.unumrf_openForSkeletonWithCollapseAndIdentityFallback
    style = (_COLLAPSE_AUTO, _EQUAL_ENDS_AS_APPROXIMATELY)
    return create(opener, c.unumrf_close, skeleton, -1, *style, locale_id(tag), NULL)


@cached_by_spec
def _plural_rules(tag: str, ordinal: bool) -> Handle:
    return create(c.uplrules_openForType, c.uplrules_close, locale_id(tag), ordinal)


def _formatted(spec: str, value: float | str) -> Handle:
    if isinstance(value, str):
        call(c.unumf_formatDecimal, _formatter(spec), value.encode(), -1, _result)
    else:
        call(c.unumf_formatDouble, _formatter(spec), value, _result)
    return _result


def _formatted_range(spec: str, start: float | str, end: float | str) -> Handle:
    ends = (str(start).encode(), -1, str(end).encode(), -1)
    call(c.unumrf_formatDecimalRange, _range_formatter(spec), *ends, _range_result)
    return _range_result


def text(spec: str, value: float | str) -> str:
    return read_text(c.unumf_resultToString, _formatted(spec, value))


def parts(spec: str, value: float | str) -> tuple[str, list[Span]]:
    return text_and_spans(call(c.unumf_resultAsValue, _formatted(spec, value)))


def range_text(spec: str, start: float | str, end: float | str) -> str:
    return text_of(call(c.unumrf_resultAsValue, _formatted_range(spec, start, end)))


def currency_digits(currency: str) -> int:
    return int(call(c.ucurr_getDefaultFractionDigits, currency))


def plural_categories(rules: str) -> list[str]:
    return list(read_names(c.uplrules_getKeywords, _plural_rules(rules)))


def plural(rules: str, spec: str, value: float) -> str:
    return read_text(c.uplrules_selectFormatted, _plural_rules(rules), _formatted(spec, value))


def plural_of_range(rules: str, spec: str, start: float, end: float) -> str:
    return read_text(c.uplrules_selectForRange, _plural_rules(rules), _formatted_range(spec, start, end))
