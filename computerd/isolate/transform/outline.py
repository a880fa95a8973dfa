"""A copy of a cell, one ASCII byte for each character, in which only its statements remain.

Comments, literals and whatever stands inside brackets are blanked, except for blocks that may hold a
top-level `return`. That leaves tree-sitter little to misread and little to spend time on, and a keyword
found in an outline is a keyword. Invalid source gets an outline that is right up to its first error.
"""

import bisect
import re
from collections.abc import Iterable

from .edits import Edit
from .scan import Scan

# `1.`, `...`, `#name`, `.name` and `import(`: words and dots that only look like something else.
_LOOKALIKE = re.compile(
    rb"\d(?<![\w$]\d)\w*+\.|\.\d|\.\.\.|[#.]\s*+[\w$]+|import(?=\s*+[(.])|new(?=\s*+\.\D)"
)

_ODD_SPACE = re.compile("[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000\ufeff]")
_CONTROL_CHARACTERS = bytes([*range(9), *range(14, 32), 127])
_WITHOUT_CONTROLS = bytes.maketrans(b"\v\f" + _CONTROL_CHARACTERS, b"  " + b"_" * len(_CONTROL_CHARACTERS))
_KEPT_BLANKS = 16
_LONG_BLANK = re.compile(b" " * 4 * _KEPT_BLANKS + b" *+")
_RETURN = re.compile(rb"return(?<!\wreturn)\b")


class Outline:
    """Long runs of blanks are cut short in `text`, so `place` translates its positions to the source's."""

    def __init__(self, blanked: bytes) -> None:
        self._cuts, self._removed = [0], [0]  # from each cut on, so many blanks are missing in all
        for blank in _LONG_BLANK.finditer(blanked):
            self._cuts.append(blank.start() - self._removed[-1] + _KEPT_BLANKS)
            self._removed.append(self._removed[-1] + blank.end() - blank.start() - _KEPT_BLANKS)
        self.text = _LOOKALIKE.sub(_disguise, _LONG_BLANK.sub(b" " * _KEPT_BLANKS, blanked))

    def place(self, position: int) -> int:
        return position + self._removed[bisect.bisect(self._cuts, position) - 1]

    def placed(self, edits: Iterable[Edit]) -> list[Edit]:
        return [Edit(self.place(start), self.place(end), text) for start, end, text in edits]


def outline(source: str, wanted: re.Pattern[bytes] = _RETURN, *, hurry: bool = False) -> Outline:
    """The blocks that stay visible are those that hold the `wanted` word.

    With `hurry`, it takes the source to be valid. It then also blanks whole statements in the middle of the
    cell, without looking into their blocks.
    """
    text = _to_ascii(source)
    scan = Scan(text, wanted, trust_guesses=True, hurry=hurry)
    # After `}` or `++` only a parser can tell a regex from a division. A wrong guess matters if it hides a
    # bracket or a quote, and then the scan gets stuck.
    if not scan.run() and scan.guessed:
        other = Scan(text, wanted, trust_guesses=False, hurry=hurry)
        if other.run():
            scan = other
    return Outline(scan.blanked())


def _to_ascii(source: str) -> bytes:
    if not source.isascii():
        source = _ODD_SPACE.sub(" ", source).replace("\u2028", "\r").replace("\u2029", "\r")
    # Other characters beyond ASCII become `_`. The codec writes `?` for them, so a real `?` hides as a NUL.
    text = source.replace("\0", "_").replace("?", "\0").encode("ascii", "replace")
    return text.replace(b"?", b"_").replace(b"\0", b"?").translate(_WITHOUT_CONTROLS)


def _disguise(match: re.Match[bytes]) -> bytes:
    text = match[0]
    if text == b"...":
        return text
    if text.startswith(b".") and not text[1:].isdigit():
        return b"." + b"_" * (len(text) - 1)
    return b"_" * len(text)
