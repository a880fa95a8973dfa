"""Display names of languages, regions, scripts, currencies, calendars and date fields."""

from computerd.errors import GuestError
from computerd.isolate.natives.intl.date_patterns import generator
from computerd.isolate.natives.intl.icu import (
    NULL,
    Handle,
    c,
    cached_by_spec,
    call,
    create,
    declare,
    ffi,
    read_names,
    read_text,
)
from computerd.isolate.natives.intl.locales import locale_id

declare("""
    void *uldn_openForContext(const char *, int *, int, int *);
    void uldn_close(void *);
    int uldn_localeDisplayName(void *, const char *, char16_t *, int, int *);
    int uldn_regionDisplayName(void *, const char *, char16_t *, int, int *);
    int uldn_scriptDisplayName(void *, const char *, char16_t *, int, int *);
    int uldn_keyValueDisplayName(void *, const char *, const char *, char16_t *, int, int *);
    const char *uloc_toLegacyType(const char *, const char *);
    const char16_t *ucurr_getName(const char16_t *, const char *, int, int8_t *, int *, int *);
    void *ucurr_openISOCurrencies(unsigned, int *);
""")

_STANDARD_NAMES, _DIALECT_NAMES = 0, 1
_FULL, _SHORT, _NO_SUBSTITUTE = 0x200, 0x201, 0x301
_LONG_NAME = 1
_FIELD_WIDTHS = {"long": 0, "short": 1, "narrow": 2}
_COMMON_CURRENCIES = 1 | 8


@cached_by_spec
def _names(tag: str, style: str, dialect: bool) -> Handle:
    contexts = [
        _DIALECT_NAMES if dialect else _STANDARD_NAMES,
        _FULL if style == "long" else _SHORT,
        _NO_SUBSTITUTE,
    ]
    return create(c.uldn_openForContext, c.uldn_close, locale_id(tag), contexts, len(contexts))


def subtag(spec: str, kind: str, code: str) -> str | None:
    """The name of a language, region, script or calendar."""
    names = _names(spec)
    try:
        if kind == "language":
            return read_text(c.uldn_localeDisplayName, names, locale_id(code)) or None
        if kind == "calendar":
            encoded = code.encode()  # an unknown code is returned as it is, so it must outlive the call
            legacy = c.uloc_toLegacyType(b"ca", encoded)
            return read_text(c.uldn_keyValueDisplayName, names, b"calendar", legacy) or None
        write = c.uldn_regionDisplayName if kind == "region" else c.uldn_scriptDisplayName
        return read_text(write, names, code.encode()) or None
    except GuestError:  # how ICU says that it has no name
        return None


def currency(tag: str, code: str) -> str | None:
    length = ffi.new("int *")
    units = ffi.new("char16_t[]", code)
    name = call(c.ucurr_getName, units, locale_id(tag), _LONG_NAME, NULL, length)
    # ICU hands back its argument if it has no name.
    return None if name == units else str(ffi.unpack(name, length[0]))


def currencies() -> list[str]:
    return sorted(set(read_names(c.ucurr_openISOCurrencies, _COMMON_CURRENCIES)))


def date_field(tag: str, style: str, field: int) -> str:
    return read_text(c.udatpg_getFieldDisplayName, generator(tag), field, _FIELD_WIDTHS[style])
