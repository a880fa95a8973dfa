"""Finds credentials by their form, and hides them: before a call is stored, and when history is shown."""

import re
from typing import Any

HIDDEN = "[hidden]"

# Any other header may be a credential: every service has its own name for one.
_HARMLESS_HEADER = re.compile(
    r"accept(-.*)?|content-.*|if-.*|range|user-agent|cache-control|pragma|origin|prefer|date|etag|location"
    r"|idempotency-key|x-requested-with|.*-version|(x-)?(request|trace|correlation)(-id)?|traceparent",
    re.IGNORECASE,
)
_HEADERS = r"authorization|x-api-key|x-auth-token"
_FIELDS = r"password|api[_-]?key|client_secret|access_token|refresh_token"
_SECRET_KEY = re.compile(rf"(proxy-)?({_HEADERS})|(set-)?cookie|{_FIELDS}", re.IGNORECASE)
_QUOTED = r"""(?:(?!\$\{)[^"'`\\\n])++(?=["'`\\])"""  # the inside of a literal, unless it is a template
_SCHEME = r"(?:bearer|basic|token) "

# Each keeps its first group, and hides the rest.
_IN_CODE = [
    r"""(://[^\s/:?#"`]*+:)(?:(?!\$\{|',)[^\s/?#"`])+(?=@)""",
    rf"""((?:{_HEADERS})\\?["']?\s?:\s?\\?["'`](?:{_SCHEME})?+){_QUOTED}""",
    rf"""((?:{_HEADERS})["'](?:,|\]\s?=)\s?["'`]{_SCHEME}){_QUOTED}""",
    rf"""(authorization: ?{_SCHEME})[\w.~+/=-]+""",
]
_IN_DATA = [
    *_IN_CODE,
    rf"""((?:{_FIELDS})\\?"\s?:\s?\\?")(?:[^"\\]|\\[^"])+""",
    rf"""((?:^|[?&])(?:{_FIELDS}|token)=)[^\s&"']+""",
]
_CODE_PATTERNS, _DATA_PATTERNS = (
    [re.compile(pattern, re.IGNORECASE) for pattern in patterns] for patterns in (_IN_CODE, _IN_DATA)
)
# One of these is in whatever the rules above would change. Looking for them is far quicker.
_MARKS = b"://", b"headers", b"auth", b"cookie", b"password", b"key", b"secret", b"token"


def may_be_in(data: bytes) -> bool:
    lowered = data.lower()
    return any(map(lowered.__contains__, _MARKS))


def hide_in_code(text: str) -> str:
    """For source, and for errors that quote it. Only what is surely a credential is touched."""
    return _hide_matches(text, _CODE_PATTERNS)


def hide(value: Any) -> Any:
    """A copy of plain data without its credentials."""
    kind = type(value)
    if isinstance(value, str):
        return _hide_matches(value, _DATA_PATTERNS)
    if isinstance(value, bytes):
        return hide(value.decode("latin-1")).encode("latin-1") if may_be_in(value) else value
    if kind is list:
        return [hide(item) for item in value]
    if kind is dict:
        return {key: _hide_field(str(key), item) for key, item in value.items()}
    return value


def _hide_field(key: str, value: Any) -> Any:
    if _SECRET_KEY.fullmatch(key):
        return HIDDEN
    if key.lower() != "headers":
        return hide(value)
    if type(value) is dict:
        return {name: _hide_header(name, item) for name, item in value.items()}
    if type(value) is list and all(type(pair) is list and len(pair) == 2 for pair in value):
        return [[name, _hide_header(name, item)] for name, item in value]
    return hide(value)


def _hide_header(name: Any, value: Any) -> Any:
    return hide(value) if _HARMLESS_HEADER.fullmatch(str(name)) else HIDDEN


def _hide_matches(text: str, patterns: list[re.Pattern[str]]) -> str:
    if may_be_in(text.encode(errors="surrogatepass")):
        for pattern in patterns:
            text = pattern.sub(rf"\1{HIDDEN}", text)
    return text
