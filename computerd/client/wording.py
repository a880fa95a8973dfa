"""Small pieces of text for people and models. `printable` makes untrusted text safe for a terminal."""

import json
import re
from itertools import pairwise

# Control characters, those that reorder or break a line, and halves of a surrogate pair.
_UNSAFE = "\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_TEXT = re.compile(f"[{_UNSAFE}](?!(?<=\r)\n)")
_UNSAFE_IN_LINE = re.compile(f"[\t\n{_UNSAFE}]")
_SLICE_CHARACTERS = 1 << 16
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def printable(text: str, *, one_line: bool = False) -> str:
    """`text` with whatever could drive a terminal written as its JavaScript escape."""
    if text.isprintable():
        return text
    if len(text) > 2 * _SLICE_CHARACTERS:  # in slices, since a pattern keeps every other thread waiting
        starts = range(_SLICE_CHARACTERS, len(text), _SLICE_CHARACTERS)
        cuts = [0, *(at + text.startswith("\r\n", at - 1) for at in starts), len(text)]
        return "".join(printable(text[start:end], one_line=one_line) for start, end in pairwise(cuts))
    return (_UNSAFE_IN_LINE if one_line else _UNSAFE_IN_TEXT).sub(_escape, text)


def visible(line: str) -> str:
    """Like `printable`, for a call that a person approves: invisible characters are escaped too."""
    line = printable(line, one_line=True)
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else f"\\u{{{ord(each):x}}}" for each in line)


def _escape(match: re.Match[str]) -> str:
    return {"\t": "\\t", "\n": "\\n", "\r": "\\r"}.get(match[0]) or f"\\u{ord(match[0]):04x}"


def quote(text: str) -> str:
    """A printable JavaScript string literal."""
    return printable(_as_json(text), one_line=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def more(number: int, noun: str) -> str:
    """What ends something that was shortened by `number`, such as " ... 3 more items"."""
    return f" ... {count(number, f'more {noun}')}" if number else ""


def clip(text: str, max_characters: int | None) -> str:
    shown = text[:max_characters]
    return shown + more(len(text) - len(shown), "character")
