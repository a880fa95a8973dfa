"""Language tags: canonical forms, likely subtags, and what ICU has data for."""

import re
from functools import cache

from computerd.isolate.natives.intl.icu import (
    NULL,
    c,
    call,
    create,
    declare,
    decode,
    ffi,
    library,
    read_bytes,
    read_names,
)

declare("""
    int uloc_forLanguageTag(const char *, char *, int, int *, int *);
    int uloc_toLanguageTag(const char *, char *, int, int8_t, int *);
    int uloc_addLikelySubtags(const char *, char *, int, int *);
    int uloc_minimizeSubtags(const char *, char *, int, int *);
    const char *uloc_toUnicodeLocaleType(const char *, const char *);
    void *uloc_openAvailableByType(int, int *);
    void *ulocale_openForLanguageTag(const char *, int, int *);
    const char *ulocale_getLocaleID(void *);
    void ulocale_close(void *);
    void *ucol_openAvailableLocales(int *);
    void *ucol_getKeywordValuesForLocale(const char *, const char *, int8_t, int *);
    void *ucal_getKeywordValuesForLocale(const char *, const char *, int8_t, int *);
    void *ucol_getKeywordValues(const char *, int *);
    void *unumsys_openAvailableNames(int *);
    void *unumsys_open(const char *, int *);
    void *unumsys_openByName(const char *, int *);
    const char *unumsys_getName(void *);
    int8_t unumsys_isAlgorithmic(void *);
    void unumsys_close(void *);
""")
# Only the C++ method Locale::canonicalize replaces aliases ("iw" by "he"). A ULocale is a Locale.
_CANONICALIZE = "_ZN6icu_786Locale12canonicalizeER10UErrorCode"
ffi.cdef(f"void {_CANONICALIZE}(void *, int *);")

_WITH_LEGACY_ALIASES = 2


def locale_id(tag: str) -> bytes:
    """ICU's own name for a language tag."""
    return read_bytes(lambda out, size, status: c.uloc_forLanguageTag(tag.encode(), out, size, NULL, status))


def _tag(identifier: bytes) -> str:
    strict = 1
    return read_bytes(
        lambda out, size, status: c.uloc_toLanguageTag(identifier, out, size, strict, status)
    ).decode()


def canonical(tag: str) -> str:
    locale = create(c.ulocale_openForLanguageTag, c.ulocale_close, tag.encode(), -1)
    call(getattr(library, _CANONICALIZE), locale)
    return _tag(decode(c.ulocale_getLocaleID(locale)).encode())


def maximize(tag: str) -> str:
    return _tag(read_bytes(c.uloc_addLikelySubtags, locale_id(tag)))


def minimize(tag: str) -> str:
    return _tag(read_bytes(c.uloc_minimizeSubtags, locale_id(tag)))


@cache
def _available(for_collation: bool) -> frozenset[str]:
    if for_collation:
        names = read_names(c.ucol_openAvailableLocales)
    else:
        names = read_names(c.uloc_openAvailableByType, _WITH_LEGACY_ALIASES)
    tags = {name.replace("_", "-") for name in names}
    return frozenset(tags | {re.sub(r"-[A-Z][a-z]{3}(?=-)", "", tag) for tag in tags})


def best_available(tag: str, for_collation: bool) -> str | None:
    """The longest prefix of a tag without extensions that has data."""
    while tag and tag not in _available(for_collation):
        tag = tag.rpartition("-")[0]
    return tag or None


def unicode_type(key: str, legacy_name: str) -> str:
    """The name that language tags use, such as "gregory" for ICU's "gregorian"."""
    return decode(c.uloc_toUnicodeLocaleType(key.encode(), legacy_name.encode()))


def calendars() -> list[str]:
    names = read_names(c.ucal_getKeywordValuesForLocale, b"calendar", b"", 0)
    # ICU's iso8601 calendar has no month or era names.
    return sorted(unicode_type("ca", name) for name in names if name != "iso8601")


def collations(tag: str | None = None) -> list[str]:
    if tag is None:
        names = read_names(c.ucol_getKeywordValues, b"collation")
    else:
        names = read_names(c.ucol_getKeywordValuesForLocale, b"collation", locale_id(tag), 0)
    return sorted(unicode_type("co", name) for name in names if name not in ("standard", "search"))


@cache
def numbering_systems() -> list[str]:
    """Those with ten digits; ECMA-402 has no others."""
    return sorted(
        name
        for name in read_names(c.unumsys_openAvailableNames)
        if not c.unumsys_isAlgorithmic(create(c.unumsys_openByName, c.unumsys_close, name.encode()))
    )


def default_numbering_system(tag: str) -> str:
    system = create(c.unumsys_open, c.unumsys_close, locale_id(tag))
    return decode(c.unumsys_getName(system))
