"""String order. A spec is [language tag, sensitivity, numeric, caseFirst, ignorePunctuation].

Null in the last three leaves the choice to the locale.
"""

import json
from array import array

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
_UP_TO_NUL = -1

_write_key = c.ucol_getSortKey
_key_buffer = ffi.new("char[]", _KEY_BYTES)
_key_bytes = ffi.buffer(_key_buffer)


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


def _key(collator: Handle, text: str) -> bytes:
    """Keys order as their texts do by the collator."""
    length = utf16(text)[1] if "\0" in text else _UP_TO_NUL
    size = _write_key(collator, text, length, _key_buffer, _KEY_BYTES)
    if size <= _KEY_BYTES:
        return _key_bytes[: size - 1]
    _write_key(collator, text, length, key := ffi.new("char[]", size), size)
    return ffi.buffer(key)[: size - 1]


def sort_key(spec: str, text: str) -> str:
    return _key(_collator(spec), text).decode("latin-1")


def ranks(spec: str, *batches: str) -> bytes:
    """One int32 for each text: its place in the collator's order. Texts that it finds equal share a place.

    Each batch is a JSON list of texts.
    """
    collator = _collator(spec)
    keys = [_key(collator, text) for batch in batches for text in json.loads(batch)]
    found = array("i", [0]) * len(keys)
    previous, rank = None, -1
    for index in sorted(range(len(keys)), key=keys.__getitem__):
        if keys[index] != previous:
            previous = keys[index]
            rank += 1
        found[index] = rank
    return found.tobytes()
