"""Finds secrets whose text is known, in the forms in which servers echo text, and hides them."""

import base64
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from html.entities import codepoint2name

from computerd.protocol.credentials import HIDDEN

SHORTEST = 6  # of a text that is looked for in Base64 too. A shorter one would be found all over
_WINDOW_BYTES = 1 << 18  # searched at once, while no other thread can run
_MOST_BYTES_PER_CHARACTER = 16  # however it is escaped
_COMPILING_COST = 1000  # for each character, in bytes that could be searched meanwhile
_LINE_BREAK = r"(?:\r?\n|(?:\\r)?\\n)?"  # as it is, or in JSON
_WORD = r"(?:(?<![a-z0-9])|(?<=%[0-9a-f]{{2}})|(?<=\\[nrt])){}(?![a-z0-9])"  # it may follow an escape
_SHORTEST_LINE = 60  # of Base64
_ENTITIES = {**codepoint2name, ord("'"): "apos", ord("/"): "sol", ord("+"): "plus", ord("="): "equals"}


class KnownSecrets:
    def __init__(self, secrets: Iterable[str], *, whole_words: bool = False) -> None:
        self._secrets = set(secrets)
        self._template = _WORD if whole_words else "{}"

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def cost(self, size: int) -> int:
        """Of hiding them in `size` bytes, as so many bytes of plain work."""
        compiling = 0 if "_patterns" in vars(self) else _COMPILING_COST * sum(map(len, self._secrets))
        return size * len(self._secrets) + compiling

    def are_in(self, data: bytes) -> bool:
        return any(self._spans(data))

    def hide(self, data: bytes) -> bytes:
        """Letter case is ignored. Data that holds none is returned as it is."""
        hidden, view, at = bytearray(), memoryview(data), 0
        for start, end in self._spans(data):
            if start >= at:
                hidden += view[at:start]
                hidden += HIDDEN.encode()
            at = max(at, end)
        return b"".join((hidden, view[at:])) if at else data

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        """In the order of their starts. They may overlap."""
        overlap = _MOST_BYTES_PER_CHARACTER * max((len(each.encode()) for each in self._secrets), default=0)
        for at in range(0, len(data), _WINDOW_BYTES):
            window = data[at : at + _WINDOW_BYTES + overlap].lower()
            yield from sorted(
                (at + found.start(), at + found.end())
                for mark, pattern in self._patterns
                if mark in window
                for found in pattern.finditer(window)
                if found.start() < _WINDOW_BYTES
            )

    @cached_property
    def _patterns(self) -> list[tuple[bytes, re.Pattern[bytes]]]:
        """Each with a text that all its matches hold, which is far quicker to look for."""
        plain = {each.lower(): "".join(map(_escaped, each.lower())) for each in self._secrets}
        long = [secret for secret in self._secrets if len(secret) >= SHORTEST]
        wrappable = {form.lower() for secret in long for form in _in_base64(secret)}
        exact = {form.lower() for secret in long for form in _spelled_out(secret)}
        return [
            *(
                (_longest_word(each), re.compile(self._template.format(plain[each]).encode()))
                for each in plain
            ),
            *(
                (_longest_word(half), re.compile(_LINE_BREAK.join(map(_escaped, each)).encode()))
                for each in wrappable
                for half in _halves(each[:_SHORTEST_LINE])
            ),
            *((each, re.compile(re.escape(each))) for each in exact),
        ]


def _halves(text: str) -> tuple[str, str]:
    """One line break leaves one of them whole."""
    return text[: len(text) // 2], text[len(text) // 2 :]


def _longest_word(text: str) -> bytes:
    return max(re.findall(rb"[a-z0-9]*", text.encode()), key=len)  # type: ignore[no-any-return]


def _in_base64(secret: str) -> Iterator[str]:
    """Inside longer text it has three spellings. Their ends depend on its neighbours, and are left off."""
    data = secret.encode()
    for before in range(3):
        text = base64.b64encode(bytes(before) + data).decode()[
            (0, 2, 3)[before] : (before + len(data)) * 4 // 3
        ]
        yield from (text, text.replace("+", "-").replace("/", "_"))


def _spelled_out(secret: str) -> Iterator[bytes]:
    data = secret.encode()
    yield data.hex().encode()
    yield f"%{data.hex('%')}".encode()
    yield "".join(f"\\u{ord(each):04x}" for each in secret).encode()
    yield secret.encode("utf-16-le").removesuffix(b"\0")  # which finds big-endian text too


def _escaped(character: str) -> str:
    """A pattern for it as it is, or as JSON, a URL or HTML would write it, also twice over."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    entity = f"|{_ENTITIES[code].lower()}" if code in _ENTITIES else ""
    ways = [
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode()),
        rf"&(?:amp;)?(?:#0{{0,3}}{code}|#x0{{0,3}}{code:x}{entity});",
        rf"\\\\?(?:u{code:04x}|x{code:02x})",
        rf"\\{{0,3}}{re.escape(character)}",
        *{" ": [r"\+", "%2b"], "+": [" ", "%20"], "\t": [r"\\\\?t"]}.get(character, ()),
    ]
    return f"(?:{'|'.join(ways)})"
