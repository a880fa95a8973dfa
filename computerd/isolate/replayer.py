"""Runs recorded cells again, and says why if they do not do what they did."""

import contextlib
from typing import NoReturn

import msgspec

from computerd.isolate import failures, libm
from computerd.isolate.compiler import Compiled, compile_cell
from computerd.isolate.conversion import Thrown
from computerd.isolate.driver import Driver
from computerd.isolate.fingerprint import changes, edition_of
from computerd.isolate.guest import Guest
from computerd.isolate.late_answers import Fetch
from computerd.isolate.tape import Player
from computerd.isolate.transform import CellSyntaxError
from computerd.protocol import records

_decode_compiled = msgspec.msgpack.Decoder(Compiled).decode


class Replayer:
    """For one page. With `upgrading`, its cells run under `runtime` whatever they ran under before."""

    def __init__(
        self, guest: Guest, page: records.Page, runtime: records.Runtime, fetch: Fetch, *, upgrading: bool
    ) -> None:
        self._guest = guest
        self._page = page
        self._runtime = runtime
        self._upgrading = upgrading
        self._position = page.after
        self._player = Player(self._diverge, fetch)

    def run(self) -> None:
        then, now = self._page.runtime, self._runtime
        self._guest.prepare(self._player, then.settings, replaying=True)
        with contextlib.ExitStack() as guards:
            if then != now and not self._upgrading:
                if "js" in changes(then.fingerprint, now.fingerprint):
                    self._refuse(f"ran in a runtime {now.version} whose JavaScript has since been edited")
                if then.math and then.math != now.math:
                    guards.enter_context(libm.refusing(self._on_other_math))
            for cell in self._page.cells:
                self._play(cell)

    def _play(self, cell: records.RecordedCell) -> None:
        guest, player, driver = self._guest, self._player, Driver(self._guest)
        self._position += not cell.is_tick
        position = self._position
        player.load(position, cell)
        try:
            if cell.is_tick:
                player.finish(driver.run_tick(), b"")
            elif cell.compiled:
                player.finish(driver.run_cell(_decode_compiled(cell.compiled), position), cell.digest)
            else:
                compiled = compile_cell(guest, cell.source, position, edition_of(self._page.runtime))
                player.finish(driver.run_cell(compiled, position), cell.digest)
        except CellSyntaxError as error:
            player.mismatch("its source", "a success", f"SyntaxError: {error.message}")
        except Thrown as error:
            failure = failures.thrown(guest, error, position, lambda _: None)
            player.mismatch("its result", "a success", f"{failure.name}: {failure.message[:500]}")

    def _diverge(self, what: str) -> NoReturn:
        aim = "upgrade it" if self._upgrading else "go on"
        advice = f"To {aim}, rewind the session to {self._position - 1} cells."
        self._end(f"{what} {self._differences()}The log is unchanged. {advice}")

    def _on_other_math(self, function: str) -> NoReturn:
        cause = "this host's processor or C library (libm) may give other last digits than where it ran"
        self._refuse(f"used Math.{function}{' or **' if function == 'pow' else ''}, for which {cause}")

    def _refuse(self, why: str) -> NoReturn:
        self._end(
            f"Replay stopped, since cell {max(self._position, 1)} {why}. {self._differences()}"
            "The log is unchanged. Open the session where it ran, "
            "or upgrade it to accept what it computes here."
        )

    def _differences(self) -> str:
        then, now = self._page.runtime, self._runtime
        changed = changes(then.fingerprint, now.fingerprint) | changes(
            f"runtime={then.version}", now.fingerprint
        )
        named = [f"{name} was {old} and is {new}" for name, (old, new) in changed.items()]
        if not then.math:
            named.append("the processor or C library may be another, which was not recorded")
        elif then.math != now.math:
            named.append("the processor or C library, which computes Math, is another")
        return f"The runtime or host differs from when it ran: {'; '.join(named)}. " if named else ""

    def _end(self, message: str) -> NoReturn:
        self._guest.output.abort(records.CellError("diverged", message.strip()))
