"""WHATWG URLs, by ada. A URL crosses as its href, from which the guest cuts the parts."""

from contextlib import suppress
from urllib.parse import unquote_to_bytes

import ada_url


def parse(text: str, base: str | None) -> str | None:
    try:
        return ada_url.URL(text, base).href
    except ValueError:
        return None


def update(href: str, part: str, value: str) -> str:
    """The href after setting one part. As in a browser, what is invalid is ignored."""
    url = ada_url.URL(href)
    with suppress(ValueError):
        setattr(url, part, value)
    return url.href


def percentDecode(text: str) -> str:
    """Unlike `decodeURIComponent`, never fails: a stray % stays, and bad UTF-8 becomes U+FFFD."""
    return unquote_to_bytes(text).decode("utf-8", "replace")


def domainToAscii(domain: str) -> str:
    """Empty if it is invalid. Unlike a URL's host, it is never read as an IPv4 address."""
    try:
        return ada_url.idna_to_ascii(domain).decode()
    except ValueError:
        return ""


def domainToUnicode(domain: str) -> str:
    return ada_url.idna_to_unicode(domain)
