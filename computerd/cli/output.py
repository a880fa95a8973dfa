"""How a running cell, its result and raw bytes are written to the standard streams."""

import codecs
import dataclasses
import datetime
import shutil
import sys
from typing import Any, TextIO

from computerd.cli.common import say
from computerd.cli.progress import ERASE_LINE
from computerd.client import notation, render, wording
from computerd.client.results import LogEntry, Result
from computerd.client.waiting import PendingCall
from computerd.protocol import values

MAX_TERMINAL_CHARACTERS = 10_000
LEVEL_COLOURS = {"warn": "yellow", "error": "red"}


def pending_text(label: str, call: PendingCall) -> str:
    """Nothing is left out of the arguments, and no text in them can pass for a line of the listing."""
    since = datetime.datetime.fromtimestamp(call.since)
    need = "approval" if call.needs_approval else "a response"
    arguments = ", ".join(notation.value_text(values.pack(each)) for each in call.args)
    lines = [
        f"{label}  in {wording.quote(call.session)}, needs {need} since {since:%F %T}",
        f"  {call.target}({arguments})",
        *([f"  {call.reason}"] if call.reason else []),
    ]
    return "\n".join(map(wording.visible, lines))


def pending_json(call: PendingCall) -> dict[str, Any]:
    fields = {each.name: getattr(call, each.name) for each in dataclasses.fields(call)}
    return fields | {"args": notation.value_json(values.pack(call.args))}


class ByteOutput:
    """For a standard stream. A file or a pipe gets the exact bytes, and a terminal gets harmless text."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self.error: OSError | None = None  # of a write, for callers that the exception does not reach

    def write(self, data: bytes) -> None:
        """Empty `data` marks the end."""
        if self._stream.isatty():
            data = wording.printable(
                self._decoder.decode(data, final=not data).replace("\r\n", "\n")
            ).encode()
        try:
            self._stream.buffer.write(data)
            self._stream.buffer.flush()
        except OSError as error:
            self.error = error
            raise


class CellOutput:
    """Logs, displays and the value go to standard output, the value last; the rest to standard error."""

    def __init__(self) -> None:
        self._showing_progress = False
        self._write_error: OSError | None = None

    def log(self, entry: LogEntry) -> None:
        self.clear_progress()
        try:
            if render.is_warning(entry):
                say(entry.text, err=True, fg=LEVEL_COLOURS[entry.level])
            else:
                say(entry.text)
        except OSError as error:  # the cell goes on, and `finish` reports it
            self._write_error = error

    def replaying(self, done: int, total: int) -> None:
        if sys.stderr.isatty():
            self._showing_progress = True
            print(f"{ERASE_LINE}Replaying the session: {done:,} of {total:,} cells", end="", file=sys.stderr)
            sys.stderr.flush()
            if done >= total:
                self.clear_progress()

    def reconnecting(self) -> None:
        self.clear_progress()
        say("The daemon went away. Reconnecting.", err=True, dim=True)

    def interrupted(self) -> None:
        """Erase the terminal's echo of Ctrl-C."""
        self._showing_progress = sys.stderr.isatty()
        self.clear_progress()

    def clear_progress(self) -> None:
        if self._showing_progress:
            self._showing_progress = False
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)

    def finish(self, result: Result) -> None:
        """All but the logs, which `log` has been given."""
        self.clear_progress()
        if self._write_error:
            raise self._write_error
        if result.logs.dropped:
            say(render.dropped_text(result.logs.dropped), err=True, dim=True)
        for display in result.results:
            say(render.display_text(display))
        if result.is_waiting:
            say("The cell is waiting, and has not failed.", err=True, fg="yellow")
        elif result.error:
            say(render.error_text(result.error), err=True, fg="red")
            if done := render.calls_text(result):
                say(done, err=True, fg="yellow")
        elif result.packed and sys.stdout.isatty():
            say(
                notation.value_text(
                    result.packed, MAX_TERMINAL_CHARACTERS, shutil.get_terminal_size().columns
                )
            )
        elif result.packed:
            say(notation.value_text(result.packed))
