"""The tape of a cell that is being continued. It plays the stored effects, then hands over to a recorder."""

import contextlib
from typing import NoReturn

from computerd.isolate import libm
from computerd.isolate.guest import Guest
from computerd.isolate.late_answers import Fetch
from computerd.isolate.recorder import Recorder
from computerd.isolate.tape import Player, answer_inner
from computerd.isolate.timers import Timers
from computerd.protocol import records
from computerd.protocol.records import Fired, Reply


class Resumer(Player):
    def __init__(self, guest: Guest, job: records.Job, recorder: Recorder, fetch: Fetch) -> None:
        assert job.resumed
        super().__init__(self._end, fetch)
        self._guest = guest
        self._job = job
        self._resumed = job.resumed
        self._recorder = recorder
        self._guards = contextlib.ExitStack()

    def begin(self, now: records.Runtime) -> None:
        """The cell keeps the settings that it began with, since the log has one set for the whole of it."""
        then = self._resumed.runtime
        self.load(self._job.position, records.RecordedCell("", b"", self._resumed.effects, b""))
        self._guest.prepare(self, then.settings, replaying=True)
        if then.math != now.math:
            self._guards.enter_context(libm.refusing(self._on_other_math))

    def next_event(self, timers: Timers | None) -> Reply | Fired | None:
        if inner := answer_inner(self, timers):
            return inner
        if self._peek() is not None:
            return super().next_event(timers)
        if self._resumed.answered not in self.unanswered:
            self._unexpected("a wait for another call")
        self._guards.close()
        guest, recorder = self._guest, self._recorder
        guest.tape = recorder
        guest.set_replaying(False)
        guest.begin(self._job)
        return recorder.resume(self._effects, self.runs, self.unanswered, self._resumed.answered)

    def require_live(self, error: records.CellError | None) -> None:
        """The cell has ended."""
        if self._guest.tape is self:
            self._unexpected(f"{error.name or error.kind}: {error.message[:500]}" if error else "its end")

    def _on_other_math(self, function: str) -> NoReturn:
        self._end(f"The cell used Math.{function}, for which this host may give other last digits.")

    def _end(self, what: str) -> NoReturn:
        advice = "Answer it where it began to wait, or cancel it."
        self._guest.output.abort(records.CellError("diverged", f"{what} {advice}"))
