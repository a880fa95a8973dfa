"""Replaces spans of a cell so that every line keeps its number and every column can be traced back."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .plan import CellSyntaxError, Shift

_LINE_BREAK = re.compile(r"(\r\n|\r|\n)")


class Edit(NamedTuple):
    start: int
    end: int
    text: str  # on one line; spaces and the span's own line breaks follow it


class Cursor:
    """A line and a column, in UTF-8 bytes as QuickJS counts them."""

    def __init__(self) -> None:
        self.line = 1
        self.column = 1

    def advance(self, text: str) -> None:
        last_break = max(text.rfind("\n"), text.rfind("\r"))
        if last_break >= 0:
            self.line += text.count("\n") + text.count("\r") - text.count("\r\n")
            self.column = 1
        self.column += _width(text[last_break + 1 :])


def apply(source: str, edits: Iterable[Edit]) -> tuple[str, list[Shift]]:
    """Edits must not overlap. Insertions at one place keep their order."""
    pieces, shifts = [], []
    cursor, position = Cursor(), 0
    for start, end, text in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        first, *rest = _LINE_BREAK.split(source[start:end])
        rest[1::2] = [" " * _width(line) for line in rest[1::2]]
        piece = source[position:start] + text + " " * (_width(first) - _width(text)) + "".join(rest)
        pieces.append(piece)
        cursor.advance(piece)
        if not rest and _width(text) > _width(first):
            shifts.append((cursor.line, cursor.column, _width(text) - _width(first)))
        position = end
    pieces.append(source[position:])
    return "".join(pieces), shifts


def moved(edits: Iterable[Edit], distance: int) -> list[Edit]:
    return [Edit(start + distance, end + distance, text) for start, end, text in edits]


def moved_back(error: CellSyntaxError, shifts: Iterable[Shift]) -> CellSyntaxError:
    """An error in the edited text, at its position in the source."""
    return CellSyntaxError(error.message, error.line, original_column(shifts, error.line, error.column))


def original_column(shifts: Iterable[Shift], line: int, column: int) -> int:
    """Where a position in the edited text is in the source. One inside an insertion moves to its start."""
    distance = 0
    for shift_line, end, delta in shifts:
        if shift_line == line:
            distance += min(delta, max(0, column - (end - delta)))
    return column - distance


def compose(first: Iterable[Shift], second: list[Shift]) -> list[Shift]:
    """The shifts of two rounds of edits, of which the second was made to the result of the first."""
    starts: defaultdict[int, list[int]] = defaultdict(list)  # by line, as they were before the second round
    totals: defaultdict[int, list[int]] = defaultdict(lambda: [0])
    for line, end, delta in second:
        totals[line].append(totals[line][-1] + delta)
        starts[line].append(end - totals[line][-1])
    updated = [
        (line, end + totals[line][bisect.bisect_left(starts[line], end)], delta) for line, end, delta in first
    ]
    return sorted(updated + second)


def _width(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))
