"""Rewrites the report of a failed cell so that its author can fix it. Never touches the heap."""

import functools
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace

from .culprit import find_culprit
from .hints import exception_hint, syntax_hint
from .languages import LanguageOf

_LINE_BREAK = re.compile(rb"\r\n|\r|\n")
_CONTROL_CHARACTER = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029]")
_NATIVE_TOP_FRAME = re.compile(r"[^\n]*\n\s*at [^\n]*\((?:native|<anonymous>)\)")
_CLEARER = {"unexpected token in expression: ''": "Unexpected end of input"}
_FRAME = re.compile(
    r"^(?P<start>    at (?:[^(\n]{1,200} \()?(?P<file>.{1,4096}):)(?P<line>\d{1,9}):(?P<column>\d{1,9})",
    re.MULTILINE,
)
_JSON_TEXT = "<input>"  # the file that QuickJS blames when JSON.parse fails
_MAX_FRAMES = 60
_EXCERPT_CHARACTERS = 120


@dataclass(slots=True)
class Failure:
    kind: str  # "syntax" or "exception"
    name: str
    message: str
    stack: str
    file: str | None
    line: int | None
    column: int | None  # 1-based: in UTF-8 bytes before `explain`, in characters after


def explain(failure: Failure, source_of: Callable[[str], str | None], language_of: LanguageOf) -> Failure:
    """Names the culprit, adds a hint, and puts the source line with a caret before the stack."""
    source_of = functools.cache(source_of)
    if failure.file == _JSON_TEXT:
        failure = _at_caller(failure)
    language = language_of(failure.file or "")
    source = source_of(failure.file) if failure.file else None
    if source is None or failure.line is None:  # a stack overflow leaves no frames
        hint = exception_hint(failure.name, failure.message, "", "", language)
        return replace(failure, message=f"{failure.message}. {hint}") if hint else failure
    encoded = source.encode("utf-8", "surrogatepass")
    offset = _offset_of(encoded, failure.line, failure.column or 1)
    message = failure.message
    if failure.kind == "syntax":
        message = _CLEARER.get(message, message)
    elif failure.name == "TypeError":
        in_builtin = _NATIVE_TOP_FRAME.match(failure.stack) is not None
        culprit = find_culprit(message, encoded, offset, language.without_types, in_builtin=in_builtin)
        message, offset = culprit or (message, offset)

    lines_before = _LINE_BREAK.split(encoded[:offset])
    before, after = _decode(lines_before[-1]), _decode(_LINE_BREAK.split(encoded[offset:], 1)[0])
    line, column = len(lines_before), len(before) + 1
    if failure.kind == "syntax" or (failure.name == "SyntaxError" and str(failure.file).startswith("/")):
        hint = syntax_hint(message, source, before, after, language)
    else:
        hint = exception_hint(failure.name, failure.message, source, after, language)
    if hint:
        message = f"{message}. {hint}"

    def restate(frame: re.Match[str]) -> str:
        place = frame["file"], int(frame["line"]), int(frame["column"])
        if place == (failure.file, failure.line, failure.column):
            return f"{frame['start']}{line}:{column}"
        text = source_of(frame["file"])
        if text is None or text.isascii():
            return frame[0]
        data = text.encode("utf-8", "surrogatepass")
        before = _LINE_BREAK.split(data[: _offset_of(data, *place[1:])])[-1]
        return f"{frame['start']}{frame['line']}:{len(_decode(before)) + 1}"

    heading, frames = _split_stack(failure)
    heading = heading.removesuffix(failure.message) + message if heading else ""
    frames = _FRAME.sub(restate, frames, _MAX_FRAMES)
    stack = f"{failure.file}:{line}\n{_excerpt(before, after)}\n\n{heading}{frames}"
    return replace(failure, message=message, stack=stack, line=line, column=column)


def _split_stack(failure: Failure) -> tuple[str, str]:
    """The heading, which ends in the message, and the frames. A message may itself quote frames."""
    start = failure.stack.find(f": {failure.message}")
    end = start + len(f": {failure.message}") if start >= 0 else 0
    return failure.stack[:end], failure.stack[end:]


def _at_caller(failure: Failure) -> Failure:
    for frame in _FRAME.finditer(_split_stack(failure)[1]):
        if frame["file"] != failure.file:
            return replace(failure, file=frame["file"], line=int(frame["line"]), column=int(frame["column"]))
    return replace(failure, file=None, line=None, column=None)


def _offset_of(source: bytes, line: int, column: int) -> int:
    """The nearest offset that is in the source and starts a character."""
    if line < 1:
        return 0
    *earlier, rest = _LINE_BREAK.split(source, line - 1) if line > 1 else [source]
    if len(earlier) < line - 1:
        return len(source.rstrip())
    length = len(_LINE_BREAK.split(rest, 1)[0])
    offset = len(source) - len(rest) + max(0, min(column - 1, length))
    while offset < len(source) and source[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


def _decode(text: bytes) -> str:
    return text.decode("utf-8", "surrogatepass")


def _excerpt(before: str, after: str) -> str:
    room_before = max(_EXCERPT_CHARACTERS // 2, _EXCERPT_CHARACTERS - len(after))
    if len(before) > room_before:
        before = "…" + before[-room_before:]
    room_after = max(_EXCERPT_CHARACTERS // 2, _EXCERPT_CHARACTERS - len(before))
    if len(after) > room_after:
        after = after[:room_after] + "…"
    return f"{_CONTROL_CHARACTER.sub(' ', before + after)}\n{''.join(map(_space_for, before))}^"


def _space_for(character: str) -> str:
    if character == "\t":
        return character
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return ""
    return "  " if unicodedata.east_asian_width(character) in "WF" else " "
