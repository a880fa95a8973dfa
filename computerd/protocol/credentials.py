"""Finds credentials by their form, and hides them: before a call is stored, and when history is shown."""

import re
from collections.abc import Iterator
from typing import Any

HIDDEN = "[hidden]"

# Any other header may be a credential: every service has its own name for one.
_HARMLESS_HEADER = re.compile(
    r"accept(-.*)?|content-.*|if-.*|range|user-agent|cache-control|pragma|origin|prefer|date|etag|location"
    r"|idempotency-key|x-requested-with|.*-version|(x-)?(request|trace|correlation)(-id)?|traceparent",
    re.IGNORECASE,
)
_HEADERS = "authorization", "x-api-key", "x-auth-token"
# How the name of a field ends, as in OPENAI_API_KEY or accessToken.
_FIELDS = (
    "password",
    "passwd",
    "secret",
    "token",
    *(f"{kind}{link}key" for kind in ("api", "access", "private", "secret") for link in ("", "_", "-")),
)
_SECRET_HEADER = re.compile(f"(proxy-)?({'|'.join(_HEADERS)})", re.IGNORECASE)
_SECRET_KEY = re.compile(f"(?:{'|'.join((*_HEADERS, *_FIELDS))}|^(?:set-)?cookie|^pass)$", re.IGNORECASE)

_SCHEME = r"(?:bearer|basic|token) "
_LITERAL = r"""(?P<secret>(?>(?!\$\{)[^"'`\\\n])++)["'`\\]"""  # not a template
# A word to look for in the text in lower case, and what follows it where it introduces a secret.
_IN_CODE = [
    ("://", r"""[^\s/:?#"`]*+:(?!\d+[,;])(?P<secret>(?:(?!\$\{|',)[^\s/?#"`])+)@"""),
    ("authorization:", rf" *+{_SCHEME}(?P<secret>[\w.~+/=-]+)"),
    *((name, rf"""\\?["']?\s*+:\s*+\\?["'`](?>{_SCHEME})?+{_LITERAL}""") for name in _HEADERS),
    # What follows a comma may be only the next name of a list, so there it must look like a key.
    *(
        (name, rf"""["'](?:,|\]\s*+=)\s*+["'`](?:{_SCHEME}|(?=[^"'`\d]*+\d))(?!{_SCHEME}){_LITERAL}""")
        for name in _HEADERS
    ),
]
_IN_DATA = [
    *_IN_CODE,
    ("://", r"(?P<secret>[\w.-]{16,}+)@"),  # a token in place of a user's name
    *((name, r"""(\\?["'])\s*+:\s*+\1(?P<secret>(?>(?!\1)(?:\\.|[^\\]))++)""") for name in _FIELDS),
    *((name, r"""=(?!=)["']?(?P<secret>[^\s&"']+)""") for name in _FIELDS),
    *((name, r"""=(?P<secret>[^\s&"']+)""") for name in ("?key", "&key", "?sig", "&sig", "signature")),
]
Rules = list[tuple[bytes, re.Pattern[bytes]]]
_CODE_RULES, _DATA_RULES = (
    [(word.encode(), re.compile(pattern.encode())) for word, pattern in rules]
    for rules in (_IN_CODE, _IN_DATA)
)
# Whatever would be hidden holds one of these, so data without them need not be searched.
_MARKS = b"://", b"headers", b"auth", b"cookie", b"pass", b"key", b"secret", b"token", b"sig"
_LONGEST_MARK = max(map(len, _MARKS))
_SHORTEST_CREDENTIAL = len("://:p@")
_PIECE_BYTES = 1 << 16  # so that no second copy of a large value is made


def may_be_in(data: bytes) -> bool:
    for at in range(0, len(data) - _SHORTEST_CREDENTIAL + 1, _PIECE_BYTES):
        piece = data[at : at + _PIECE_BYTES + _LONGEST_MARK].lower()
        for mark in _MARKS:
            if piece.find(mark) >= 0:
                return True
    return False


def is_harmless_header(name: str) -> bool:
    return bool(_HARMLESS_HEADER.fullmatch(name))


def hide_in_code(text: str) -> str:
    """For source, and for errors that quote it. Only what is surely a credential is touched."""
    return _hide_in_text(text, _CODE_RULES)


def hide(value: Any) -> Any:
    """A copy of plain data without its credentials."""
    if isinstance(value, str):
        return _hide_in_text(value, _DATA_RULES)
    if isinstance(value, bytes):
        return _hide_in_bytes(value, _DATA_RULES)
    if _SECRET_HEADER.fullmatch(_name_of(value)):
        return _hide_entry(value)
    if type(value) is list:
        return [hide(item) for item in value]
    if type(value) is dict:
        return {key: _hide_field(str(key), item) for key, item in value.items()}
    return value


def _hide_field(key: str, value: Any) -> Any:
    if _SECRET_KEY.search(key[-100:]) and isinstance(value, str | bytes | list):
        return HIDDEN
    if key.lower() == "headers" and type(value) is dict:
        return {name: _hide_header(str(name), item) for name, item in value.items()}
    if key.lower() == "headers" and type(value) is list:
        return [_hide_entry(item) if _name_of(item) else hide(item) for item in value]
    return hide(value)


def _name_of(entry: Any) -> str:
    """Of a header given as [name, value] or as {name, value}. Empty for anything else."""
    name = None
    if type(entry) is list and len(entry) == 2:
        name = entry[0]
    elif type(entry) is dict and "value" in entry:
        name = entry.get("name", entry.get("key"))
    return name if type(name) is str else ""


def _hide_entry(entry: Any) -> Any:
    hidden, place = entry.copy(), 1 if type(entry) is list else "value"
    hidden[place] = _hide_header(_name_of(entry), entry[place])
    return hidden


def _hide_header(name: str, value: Any) -> Any:
    return hide(value) if is_harmless_header(name) else HIDDEN


def _hide_in_text(text: str, rules: Rules) -> str:
    data = text.encode(errors="surrogatepass")
    hidden = _hide_in_bytes(data, rules)
    return text if hidden is data else hidden.decode(errors="surrogatepass")


def _hide_in_bytes(data: bytes, rules: Rules) -> bytes:
    pieces: list[bytes] = []
    at = 0
    for start, end in sorted(_secrets(data.lower(), rules)) if may_be_in(data) else ():
        if start >= at:
            pieces += data[at:start], HIDDEN.encode()
        at = max(at, end)
    return b"".join([*pieces, data[at:]]) if pieces else data


def _secrets(lowered: bytes, rules: Rules) -> Iterator[tuple[int, int]]:
    """Patterns are tried only where their word is: one search of a long text would take seconds."""
    for word, pattern in rules:
        at = 0
        while (found := lowered.find(word, at)) >= 0:
            at = found + len(word)
            if match := pattern.match(lowered, at):
                yield match.span("secret")
                at = match.end("secret")
