"""String order. A spec is [language tag, sensitivity, numeric, caseFirst, ignorePunctuation].

Null in the last three leaves the choice to the locale.
"""

from computerd.isolate.natives.intl.icu import Handle, c, cached_by_spec, call, create, declare, ffi, utf16
from computerd.isolate.natives.intl.locales import locale_id

declare("""
    void *ucol_open(const char *, int *);
    void ucol_close(void *);
    void ucol_setAttribute(void *, int, int, int *);
    int ucol_getAttribute(void *, int, int *);
    int ucol_strcoll(void *, const char16_t *, int, const char16_t *, int);
    int ucol_getSortKey(void *, const char16_t *, int, char *, int);
""")

_ALTERNATE_HANDLING, _CASE_FIRST, _CASE_LEVEL, _NORMALIZATION, _STRENGTH, _NUMERIC = 1, 2, 3, 4, 5, 7
_OFF, _ON, _SHIFTED, _NON_IGNORABLE = 16, 17, 20, 21
_CASE_ORDERS = {"false": _OFF, "lower": 24, "upper": 25}
_STRENGTHS = {"base": 0, "case": 0, "accent": 1, "variant": 2}
_KEY_BYTES = 1024

_key_buffer = ffi.new("char[]", _KEY_BYTES)


@cached_by_spec
def _collator(
    tag: str, sensitivity: str, numeric: bool | None, case_first: str | None, ignore_punctuation: bool | None
) -> Handle:
    attributes = {_NORMALIZATION: _ON, _STRENGTH: _STRENGTHS[sensitivity]}
    if sensitivity == "case":
        attributes[_CASE_LEVEL] = _ON
    if numeric is not None:
        attributes[_NUMERIC] = _ON if numeric else _OFF
    if case_first is not None:
        attributes[_CASE_FIRST] = _CASE_ORDERS[case_first]
    if ignore_punctuation is not None:
        attributes[_ALTERNATE_HANDLING] = _SHIFTED if ignore_punctuation else _NON_IGNORABLE
    collator = create(c.ucol_open, c.ucol_close, locale_id(tag))
    for attribute, value in attributes.items():
        call(c.ucol_setAttribute, collator, attribute, value)
    return collator


def settings(spec: str) -> dict[str, str | bool]:
    def get(attribute: int) -> int:
        return int(call(c.ucol_getAttribute, _collator(spec), attribute))

    return {
        "ignorePunctuation": get(_ALTERNATE_HANDLING) == _SHIFTED,
        "numeric": get(_NUMERIC) == _ON,
        "caseFirst": next(name for name, value in _CASE_ORDERS.items() if value == get(_CASE_FIRST)),
    }


def compare(spec: str, left: str, right: str) -> int:
    return int(c.ucol_strcoll(_collator(spec), *utf16(left), *utf16(right)))


def sort_key(spec: str, text: str) -> str:
    """Keys order by code unit as their texts do by the collator."""
    units, length = utf16(text)
    key = _key_buffer
    size = c.ucol_getSortKey(_collator(spec), units, length, key, _KEY_BYTES)
    if size > _KEY_BYTES:
        key = ffi.new("char[]", size)
        c.ucol_getSortKey(_collator(spec), units, length, key, size)
    return str(ffi.buffer(key, size - 1), "latin-1")
