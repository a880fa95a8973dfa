"""How a running cell and its result look."""

import shutil
import sys

from computerd.cli.common import say
from computerd.client import render
from computerd.client.results import LogEntry, Result

MAX_TERMINAL_CHARACTERS = 10_000
ERASE_LINE = "\r\x1b[K"
LEVEL_COLOURS = {"warn": "yellow", "error": "red"}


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
        if result.error:
            say(render.error_text(result.error), err=True, fg="red")
            if done := render.calls_text(result):
                say(done, err=True, fg="yellow")
        elif result.packed and sys.stdout.isatty():
            say(render.value_text(result.packed, MAX_TERMINAL_CHARACTERS, shutil.get_terminal_size().columns))
        elif result.packed:
            say(render.value_text(result.packed))
