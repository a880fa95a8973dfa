"""Finding the lines that match a pattern, in bytes that arrive piece by piece. No I/O.

RE2 takes linear time for any pattern, and lets go of the interpreter while it works.
"""

import re
import time
from dataclasses import dataclass, field
from typing import Any

import re2

from computerd.errors import ComputerdError
from computerd.mcp_server.encoding import HEAD_BYTES, ToUtf8

MAX_SHOWN_BYTES = 300  # of one line
MAX_LINE_BYTES = 64 << 20
# At worst RE2 takes a step for each byte and each instruction of the pattern, and it cannot be interrupted.
USUAL_STEPS = 20_000_000
MAX_STEPS = 1_000_000_000
MAX_INSTRUCTIONS = 20_000
_BOUNDARY_AT_OTHER_LETTER = re.compile(r"\\b[(?:]*[^\W\0-\x7f]|[^\W\0-\x7f]\)*\\b")


@dataclass(frozen=True, slots=True)
class Line:
    path: str
    number: int
    text: str
    matches: bool  # or else it is context


class Enough(OSError):
    """Ends a search, and the download that feeds it."""


def compile_pattern(pattern: str, *, literal: bool, ignore_case: bool) -> Any:
    if "\n" in pattern or (not literal and "\\n" in pattern.replace("\\\\", "") and "[" not in pattern):
        raise ComputerdError("invalid", "The pattern holds a line break, but each line is searched alone.")
    if not literal and _BOUNDARY_AT_OTHER_LETTER.search(pattern.replace("\\\\", "")):
        advice = r"Write (^|\PL) before the word, and (\PL|$) after it."
        raise ComputerdError("invalid", rf"\b knows only ASCII letters, so it would miss this word. {advice}")
    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, True
    options.case_sensitive = not ignore_case
    source = pattern.encode(errors="replace")
    try:
        compiled = re2.compile(b"(?m)" + (re2.escape(source) if literal else source), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")[:200]
        advice = (
            'The syntax is RE2\'s, without lookaround or backreferences. For plain text, add "literal": true.'
        )
        raise ComputerdError("invalid", f"The pattern is not valid: {reason}. {advice}") from None
    re2.purge()  # its cache would keep megabytes for each pattern
    if compiled.programsize > MAX_INSTRUCTIONS:
        raise ComputerdError("invalid", "The pattern is too large. Use smaller repetition counts.")
    return compiled


@dataclass(slots=True)
class Search:
    """One page of results, over any number of files."""

    pattern: Any
    encoding: str
    context: int
    files_only: bool
    room: int  # characters
    deadline: float  # on the monotonic clock
    lines: list[Line] = field(default_factory=list)
    binary: list[str] = field(default_factory=list)
    with_strays: dict[str, None] = field(default_factory=dict)
    too_long: list[str] = field(default_factory=list)  # as PATH:LINE
    resume: tuple[str, int] | None = None  # the first line that is left, if the page ended early
    out_of_time: bool = False

    def stop(self, path: str, number: int) -> Enough:
        self.resume = path, number
        return Enough("the reader has enough")

    def in_files(self, files: list[tuple[str, int, bytes]]) -> None:
        for path, first, data in files:
            FileSearch(self, path, first).feed(data, final=True)


class FileSearch:
    """Searches from the line `first` on. `write` makes it the target of a download."""

    def __init__(self, search: Search, path: str, first: int, *, named: bool = False) -> None:
        self._search, self._path, self._first, self._named = search, path, first, named
        self._converter: ToUtf8 | None = None
        self._partial: list[bytes] = []  # of a line that has not ended
        self._partial_bytes = 0
        self._number = 1  # of the next line
        self._before = b""  # the last few lines, for context
        self._shown = first - 1  # the last line that has been added to the results
        self._context_end = 0
        self.done = False

    def write(self, piece: Any) -> int:
        self.feed(piece, final=False)
        if self.done:
            raise Enough("nothing more is needed from this file")
        return len(piece)

    def feed(self, piece: bytes, *, final: bool) -> None:
        if self._converter is None:
            self._converter = ToUtf8(piece, self._search.encoding)
            if self._is_binary(piece, self._converter):
                self._search.binary.append(self._path)
                self.done = True
        if self.done or not self._converter:
            return
        data = self._converter.convert(piece, final=final)
        if self._converter.has_strays:
            self._search.with_strays[self._path] = None
        end = len(data) if final else data.rfind(b"\n") + 1
        if end or final:
            block = b"".join([*self._partial, data[:end]])
            self._partial, self._partial_bytes = [], 0
            if block:
                self._in_block(block if block.endswith(b"\n") else block + b"\n")
        if self._partial_bytes <= MAX_LINE_BYTES:
            self._partial.append(data[end:])
            self._partial_bytes += len(data) - end

    def _is_binary(self, head: bytes, converter: ToUtf8) -> bool:
        """One null byte is enough, as for git, except in a file that was asked for by name."""
        if self._named or converter.encoding.is_wide:
            return converter.encoding.is_binary(head)
        return head.find(b"\0", 0, HEAD_BYTES) >= 0

    def _in_block(self, block: bytes) -> None:
        """Searches whole lines, in slices that are small enough to end soon whatever the pattern."""
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n")
        search, start = self._search, 0
        size = search.pattern.programsize
        while start < len(block) and not self.done:
            end = block.rfind(b"\n", start, start + USUAL_STEPS // size) + 1 or block.index(b"\n", start) + 1
            lines, count = block[start:end], block.count(b"\n", start, end)
            if self._number + count > self._first:
                if len(lines) > min(MAX_LINE_BYTES, MAX_STEPS // size):
                    search.too_long.append(f"{self._path}:{self._number}")
                else:
                    self._in_lines(lines)
                if time.monotonic() > search.deadline and not self.done:
                    search.out_of_time = True
                    raise search.stop(self._path, self._number + count)
            if search.context:
                self._before = _last_lines(self._before + lines, search.context)
            self._number += count
            start = end

    def _in_lines(self, lines: bytes) -> None:
        at, number = 0, self._number
        if number < self._first:
            at, number = len(lines) - len(lines.split(b"\n", self._first - number)[-1]), self._first
        while at < len(lines):
            found = self._search.pattern.search(lines, at, len(lines) - 1)
            start = lines.rfind(b"\n", 0, found.start()) + 1 if found else len(lines)
            if number <= self._context_end:
                for n, line in enumerate(lines[at:start].split(b"\n", self._context_end - number + 1)[:-1]):
                    self._add(number + n, line, None)
            if not found:
                return
            number += lines.count(b"\n", at, start)
            at = lines.index(b"\n", found.start()) + 1
            self._add_match(number, lines, start, at - 1, found.start())
            if self.done:
                return
            number += 1

    def _add_match(self, number: int, lines: bytes, start: int, end: int, found: int) -> None:
        search = self._search
        if search.room <= 0:
            raise search.stop(self._path, max(number - search.context, self._shown + 1))
        if wanted := min(search.context, number - 1 - self._shown):
            earlier = _last_lines(self._before + _last_lines(lines, wanted, start), wanted)
            for n, line in enumerate(earlier.split(b"\n")[:-1], number - wanted):
                self._add(n, line, None)
        self._add(number, lines[start:end], found - start)
        self._context_end = number + search.context
        self.done = search.files_only

    def _add(self, number: int, line: bytes, found: int | None) -> None:
        search = self._search
        text = "" if search.files_only else _excerpt(line, found or 0)
        search.lines.append(Line(self._path, number, text, found is not None))
        search.room -= len(self._path) + len(text) + 10
        self._shown = number


def _last_lines(lines: bytes, count: int, end: int | None = None) -> bytes:
    start = end = len(lines) if end is None else end
    for _ in range(count):
        start = lines.rfind(b"\n", 0, max(start - 1, 0)) + 1
    return lines[start:end]


def _excerpt(line: bytes, found: int) -> str:
    if len(line) <= MAX_SHOWN_BYTES:
        return line.decode()
    start = max(min(found - MAX_SHOWN_BYTES // 4, len(line) - MAX_SHOWN_BYTES), 0)
    after = len(line) - start - MAX_SHOWN_BYTES
    part = line[start : start + MAX_SHOWN_BYTES].decode(errors="ignore")
    return f"[{start:,} bytes] " * bool(start) + part + f" [{after:,} more bytes]" * bool(after)
