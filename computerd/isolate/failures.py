"""Turns what a cell threw into the error that its author sees."""

import re
from collections.abc import Callable

from computerd.isolate import runtimes
from computerd.isolate.compiler import file_name
from computerd.isolate.conversion import Thrown
from computerd.isolate.diagnose import Failure, explain, languages
from computerd.isolate.driver import ImportFailed
from computerd.isolate.guest import Guest
from computerd.isolate.transform import CellSyntaxError
from computerd.protocol import control, records

STALLED = records.CellError(
    "stalled", "The cell awaits a promise that nothing can settle: no timer or call is pending."
)
MIN_ERROR_BYTES = 1024  # an error stays readable under any max_payload_bytes
_FRAME = re.compile(r"^    at (?:.*? \()?(.+):(\d+):(\d+)\)?$", re.MULTILINE)
# natives/typescript.py puts the position of a syntax error at the end of its message.
_STRIPPERS_PLACE = re.compile(r"(?P<message>.{1,200}?) \((?P<place>(?P<file>exec|/.*\.[cm]?ts):\d+:\d+)\)")
_LIMIT_CODE = re.compile(r"ERR_MAX_(?:(?:PAYLOAD|REQUEST|RESPONSE)_BYTES|(?:CONCURRENT_)?CALLS|STREAMS)")
SourceOf = Callable[[str], str | None]


def language_of(guest: Guest) -> languages.LanguageOf:
    return languages.in_edition(runtimes.differences(guest.version).transform)


def syntax_error(
    guest: Guest, error: CellSyntaxError, position: int, source_of: SourceOf
) -> records.CellError:
    file = file_name(position)
    stack = f"SyntaxError: {error.message}\n    at {file}:{error.line}:{error.column}"
    failure = Failure("syntax", "SyntaxError", error.message, stack, file, error.line, error.column)
    return _report(explain(failure, source_of, language_of(guest)), "")


def thrown(guest: Guest, error: Thrown, position: int, source_of: SourceOf) -> records.CellError:
    name, message, stack, code = guest.engine.call(guest.js.describeError, error.value)
    if isinstance(error, ImportFailed):
        stack += f"\n    at {file_name(position)}:{error.statement.line}:{error.statement.column}"
    unparsed = not position and guest.engine.call(guest.js.parsedFile, error.value) == file_name(position)
    if name == "SyntaxError" and (placed := _STRIPPERS_PLACE.fullmatch(message)):
        stack = stack.replace(message, f"{placed['message']}\n    at {placed['place']}", 1)
        message, unparsed = placed["message"], placed["file"] == file_name(position)
    failure = Failure("syntax" if unparsed else "exception", name, message, stack, None, None, None)
    # The message may itself quote a stack.
    after_message = max(stack.find(message), 0) + (len(message) if message in stack else 0)
    if frame := _FRAME.search(stack, after_message):
        failure.file, failure.line, failure.column = frame[1], int(frame[2]), int(frame[3])
    return _report(
        explain(failure, source_of, language_of(guest)),
        code,
        max(guest.settings.max_payload_bytes, MIN_ERROR_BYTES),
    )


def _report(failure: Failure, code: str, max_bytes: int | None = None) -> records.CellError:
    def text(value: str) -> str:
        half = control.MAX_ERROR_CHARACTERS // 2  # hints and frames come last
        value = records.well_formed(value if len(value) <= 2 * half else f"{value[:half]}…{value[-half:]}")
        if max_bytes is None or len(encoded := value.encode()) <= max_bytes:
            return value
        half = (max_bytes - len("…".encode())) // 2
        return "…".join(end.decode(errors="ignore") for end in (encoded[:half], encoded[-half:]))

    def count(value: int | None) -> int:
        return value if value and 0 < value < 1 << 32 else 0

    return records.CellError(
        "syntax" if failure.kind == "syntax" else "limit" if _LIMIT_CODE.fullmatch(code) else "exception",
        text(failure.message),
        text(failure.name),
        text(failure.stack),
        count(failure.line),
        count(failure.column),
        text(code),
    )
