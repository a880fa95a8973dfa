"""Replacing text in a file's bytes, so that every other byte stays as it was. No I/O."""

import collections
import re
from collections.abc import Iterator
from dataclasses import dataclass

from computerd.client import wording
from computerd.errors import ComputerdError
from computerd.mcp_server.encoding import STRAY, Encoding, not_text, visible

MAX_REPLACEMENTS = 100_000
MAX_GROWTH = 8 << 20
MAX_LISTED_LINES = 10
MAX_QUOTED_CHARACTERS = 1500
_STRAYS = re.compile(f"[\ud800-\udfff{STRAY}]")


@dataclass(frozen=True, slots=True)
class Splice:
    """`data` takes the place of the bytes from `start` up to `end`."""

    start: int
    end: int
    data: bytes
    count: int
    lines: list[int]  # of the first few matches


def replace(data: bytes, old: str, new: str, *, every: bool, encoding_name: str) -> Splice:
    """LF and CRLF match each other. A stray byte matches U+FFFD, which is how it is shown."""
    encoding = Encoding.of(data, encoding_name)
    if encoding.is_binary(data):
        raise not_text()
    text = _decoded(data, encoding)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if ends_lines_in_cr := "\r" in text and "\n" not in text:
        text, old, new = (each.replace("\r", "\n") for each in (text, old, new))
    if old == new:
        raise _refusal("old and new are the same, and an edit keeps the file's line endings.")
    _require_encodable(new.replace(STRAY, ""), encoding)
    if (
        not encoding_name
        and not encoding.bom
        and not new.replace(STRAY, "").isascii()
        and _seems_legacy(text)
    ):
        raise _refusal('the file is not valid UTF-8. Pass "encoding", so that new is written as the rest is.')
    seen = visible(text).replace("\r\n", "\n")
    places = _places(seen, old, new, every)
    if len(places) * (len(new) - len(old)) > MAX_GROWTH:
        raise _refusal(f"the file would grow by over {MAX_GROWTH:,} characters. Rewrite it in a cell.")
    start, end, middle = _replaced(text, places, old, new)
    if ends_lines_in_cr:
        text, middle = text.replace("\n", "\r"), middle.replace("\n", "\r")
    lines = _line_numbers(seen, places)
    if encoding.codec.startswith("utf") and encoding.codec != "utf-7":
        first = len(encoding.bom) + len(_encoded(text[:start], encoding))
        last = first + len(_encoded(text[start:end], encoding))
        return Splice(first, last, _encoded(middle, encoding), len(places), lines)
    # An encoding may have shift states, so that its parts cannot be written apart.
    return Splice(0, len(data), _encoded(text[:start] + middle + text[end:], encoding), len(places), lines)


def _refusal(message: str) -> ComputerdError:
    return ComputerdError("invalid", f"Nothing was changed: {message}")


def _seems_legacy(text: str) -> bool:
    """Whether it has stray bytes, and fewer other characters beyond ASCII."""
    ascii_count = len(text.encode("ascii", "ignore"))
    valid_count = len(text.encode(errors="ignore").decode())
    return len(text) - valid_count > valid_count - ascii_count


def _errors(encoding: Encoding) -> str:
    return "surrogatepass" if encoding.is_wide else "surrogateescape"


def _encoded(text: str, encoding: Encoding) -> bytes:
    try:
        return text.encode(encoding.codec, _errors(encoding))
    except UnicodeEncodeError as error:
        raise _refusal(f"{encoding.codec} has no {wording.quote(text[error.start])}.") from None


def _require_encodable(text: str, encoding: Encoding) -> None:
    if visible(text) != text:
        raise _refusal("new holds half of a surrogate pair.")
    _encoded(text, encoding)


def _decoded(data: bytes, encoding: Encoding) -> str:
    """Without the mark, or half a code unit at the end."""
    body = data[len(encoding.bom) : len(data) - len(data) % len("a".encode(encoding.codec))]
    try:
        text = body.decode(encoding.codec, _errors(encoding))
        if text.encode(encoding.codec, _errors(encoding)) == body:
            return text
    except UnicodeError:
        pass
    raise _refusal(f"read and written as {encoding.codec}, other parts of the file would change.")


def _places(text: str, old: str, new: str, every: bool) -> list[int]:
    """Matches that overlap make one edit ambiguous too."""
    places: list[int] = []
    at = text.find(old)
    while at >= 0 and len(places) <= (MAX_REPLACEMENTS if every else MAX_LISTED_LINES):
        places.append(at)
        at = text.find(old, at + (len(old) if every else 1))
    if not places:
        raise _refusal(f"old is not in the file. {_hint(text, old, new)}")
    if len(places) > MAX_REPLACEMENTS:
        raise _refusal(f"old occurs over {MAX_REPLACEMENTS:,} times. Rewrite the file in a cell.")
    if len(places) > 1 and not every:
        lines = ", ".join(map(str, _line_numbers(text, places))) + " ..." * (len(places) > MAX_LISTED_LINES)
        raise _refusal(
            f"old occurs {max(len(places), text.count(old)):,} times, at lines {lines}. "
            'Add the lines around the one you mean, or pass "replace_all": true.'
        )
    return places


def _line_numbers(text: str, places: list[int]) -> list[int]:
    lines, line, passed = [], 1, 0
    for at in places[:MAX_LISTED_LINES]:
        line += text.count("\n", passed, at)
        passed = at
        lines.append(line)
    return lines


def _hint(text: str, old: str, new: str) -> str:
    """Shows the place that was probably meant, by the longest line of `old` that is there."""
    if new.strip() and (at := text.find(new)) >= 0 and new not in old:
        return f"new is there, at line {_line_numbers(text, [at])[0]}: the edit may be done already."
    lines = old.split("\n")
    longest = sorted(enumerate(lines), key=lambda each: -len(each[1].strip()))[:MAX_LISTED_LINES]
    halves = [(n, half) for n, line in longest[:1] for half in _halves(line.strip()) if len(half) > 5]
    for n, part in longest + halves:
        if part.strip() and (start := text.find(part.strip())) >= 0:
            for _ in range(min(n, MAX_LISTED_LINES) + 1):
                start = max(text.rfind("\n", 0, start), 0)
            start += text.startswith("\n", start)
            near = "\n".join(text[start : start + MAX_QUOTED_CHARACTERS].split("\n")[: len(lines)])
            line = _line_numbers(text, [start])[0]
            return f"It must match exactly, spaces and tabs too. From line {line} the file has:\n{near}"
    if STRAY in text:
        return 'Some bytes could not be read: if the file is not UTF-8, pass "encoding".'
    return "It must match exactly, spaces and tabs too. Look with read_file or grep."


def _halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def _replaced(text: str, places: list[int], old: str, new: str) -> tuple[int, int, str]:
    """The range of `text` that changes, and what it becomes. `places` count a CRLF as one character."""
    same_start = _in_common(old, new)
    same_end = _in_common(old[same_start:][::-1], new[same_start:][::-1])
    added, length = new[same_start : len(new) - same_end], len(old) - same_start - same_end
    parts: list[str] = []
    first = end = _advance(text, 0, places[0] + same_start)
    passed = places[0] + same_start
    line_end = -1
    for place in places:
        start = _advance(text, end, place + same_start - passed)
        parts.append(text[end:start])
        end, passed = _advance(text, start, length), place + same_start + length
        if line_end < start:
            found = text.find("\n", start)
            line_end = len(text) if found < 0 else found
            newline = found if found >= 0 else text.rfind("\n")
            ending = "\r\n" if newline > 0 and text[newline - 1] == "\r" else "\n"
        parts += _in_place_of(text[start:end], added, ending)
    return first, end, "".join(parts)


def _in_common(first: str, second: str) -> int:
    """How many characters they begin with alike."""
    different = (n for n, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(different, min(len(first), len(second)))


def _advance(text: str, at: int, characters: int) -> int:
    while characters:
        at, characters = at + characters, text.count("\r\n", at, at + characters)
        at += text.startswith("\r\n", at - 1)
    return at


def _in_place_of(removed: str, added: str, ending: str) -> Iterator[str]:
    """A line that stays keeps its ending. Any other ends as the line that it replaces."""
    if STRAY in added:
        added = _with_strays(added, removed)
    lines = removed.split("\n")[:-1]
    endings = ["\r\n" if line.endswith("\r") else "\n" for line in lines] or [ending]
    staying = collections.defaultdict[str, collections.deque[str]](collections.deque)
    for line, its_ending in zip(lines, endings, strict=False):
        staying[line.removesuffix("\r")].append(its_ending)
    *whole, last = added.split("\n")
    for n, line in enumerate(whole):
        yield line + (staying[line].popleft() if staying[line] else endings[min(n, len(endings) - 1)])
    yield last


def _with_strays(added: str, removed: str) -> str:
    """Gives each U+FFFD back the byte that it stood for."""
    strays = _STRAYS.findall(removed)
    if set(strays) <= {STRAY}:
        return added
    first, *rest = added.split(STRAY)
    if len(rest) != len(strays):
        raise _refusal("it is unclear which stray bytes (U+FFFD) should stay. Edit on each side of them.")
    return first + "".join(stray + part for stray, part in zip(strays, rest, strict=True))
