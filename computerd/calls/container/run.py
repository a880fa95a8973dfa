"""One command in its turn: refresh the checkout, run, find the changes, and commit them.

However the command ends, what it wrote is kept. If that is impossible, nothing is, and an error says so.
"""

import asyncio
import contextlib
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from computerd import fairness
from computerd.calls.container import commit, refresh
from computerd.calls.container.checkout import Checkout, Entry
from computerd.calls.container.layout import Layout
from computerd.calls.container.request import EXEC, Command, Context
from computerd.calls.container.sandbox import Launcher, unavailable
from computerd.calls.container.scan import Change, scan
from computerd.calls.container.supervisor import TIMED_OUT, TOO_MUCH_WRITTEN, NotKept, Supervisor
from computerd.config import Container
from computerd.errors import ComputerdError, GuestError
from computerd.protocol import records
from computerd.store import reserve
from computerd.store.files.nodes import Volume

CHANGE_BYTES = 1000  # what one change weighs, for `fairness`


class Run:
    def __init__(self, command: Command, context: Context, checkout: Checkout, settings: Container) -> None:
        self._command = command
        self._context = context
        self._checkout = checkout
        self._settings = settings
        self._supervisor = Supervisor(command, context, checkout, settings)

    def cancel(self) -> None:
        """Kill the command. `run` still stores its changes."""
        self._supervisor.cancel()

    async def run(self, launcher: Launcher, layout: Layout) -> dict[str, Any]:
        supervisor = self._supervisor
        with contextlib.closing(supervisor.stdout), contextlib.closing(supervisor.stderr):
            with self._changing_manifest(_not_run):
                await self._refresh()
            if supervisor.killed_with is not None:
                return self._result(supervisor.killed_with)
            try:
                exit_code = await supervisor.run(launcher, layout)
            except BaseException:
                self._checkout.is_spoiled |= not self._checkout.disk_watch.is_quiet()
                raise
            try:
                await self._store_changes()
            except NotKept as error:
                error = supervisor.not_kept or error
                printed = (each for each in supervisor.outputs if each.size)
                ends = "".join(f"\nThe end of its {each.name}:\n{each.end()}" for each in printed)
                message = f"{error.message} Its exit code was {exit_code}.{ends}"
                raise GuestError(message, code=error.code) from None
            return self._result(exit_code)

    @contextlib.contextmanager
    def _changing_manifest(self, failure: Callable[[str, str | None], GuestError]) -> Iterator[None]:
        """If such work stops half way, the manifest can no longer be trusted."""
        try:
            yield
        except BaseException as error:
            self._checkout.is_spoiled = True
            if isinstance(error, GuestError | ComputerdError):
                raise failure(error.message, error.code) from None
            if isinstance(error, OSError):
                raise failure(str(error.strerror), "EIO") from None
            raise

    async def _refresh(self) -> None:
        checkout, journal = self._checkout, self._context.journal
        database = journal.database
        await journal.run(lambda _: None, writes=False, size=0)  # waits for the writes that came before
        if not checkout.store_watch.is_quiet(database):
            room = reserve.room_above(checkout.path.parent, 0)
            most = min(checkout.disk_bytes + room, 2 * self._context.limits.max_workspace_bytes)

            def work(db: sqlite3.Connection) -> None:
                refresh.refresh(checkout, db, checkout.store_watch.take(database, journal.epoch, db), most)

            await journal.run(work, writes=False, size=None)
        if not refresh.is_ready(checkout):
            await asyncio.to_thread(refresh.make_ready, checkout)
        checkout.begin_command()

    async def _store_changes(self) -> None:
        checkout, supervisor = self._checkout, self._supervisor
        changes = []
        if checkout.shut or not checkout.disk_watch.is_quiet():
            with self._changing_manifest(NotKept):
                changes = await asyncio.to_thread(scan, checkout)
        with supervisor.storing_output():
            await supervisor.add_notes()
            changes += [*supervisor.stdout.as_change(), *supervisor.stderr.as_change()]
        if supervisor.not_kept:
            raise supervisor.not_kept
        if commit.new_bytes(changes) > self._settings.max_write_bytes:
            raise NotKept(TOO_MUCH_WRITTEN, "ENOSPC")
        if changes:
            await self._commit(changes)

    async def _commit(self, changes: list[Change]) -> None:
        context, now = self._context, time.time() * 1000
        actions = await fairness.run(len(changes) * CHANGE_BYTES, commit.actions, changes, context.seq)
        most, journal = context.limits.max_workspace_bytes, context.journal

        def work(db: sqlite3.Connection) -> list[tuple[Entry, int]]:
            volume = Volume(db, now, max(most - journal.database.used_bytes, 0), sys.maxsize)
            return commit.commit(volume, self._checkout, changes)

        try:
            stored = await journal.write_with_actions(work, actions)
        except GuestError as error:
            full = f"the workspace is full: max_workspace_bytes is {most}"
            raise NotKept(full if error.code == "ENOSPC" else error.message, error.code) from None
        for entry, node in stored:
            entry.stored = node, now

    def _result(self, exit_code: int) -> dict[str, Any]:
        result: dict[str, Any] = {"exitCode": exit_code}
        for output in self._supervisor.outputs:
            result[output.name] = output.whole() if self._command.wants_bytes else output.text()
            if result[output.name] is None:
                error = records.payload_too_large(EXEC, "response", self._context.limits.max_payload_bytes)
                raise GuestError(f"{error.message}. The output is in {output.path}", code=error.code)
            if self._context.journal.attempt.kind == "command":  # a client's, which it may ask for again
                result |= output.beyond_text()
        return result | {"timedOut": True} if self._supervisor.killed_with == TIMED_OUT else result


def _not_run(why: str, _code: str | None) -> GuestError:
    return unavailable(f"the workspace's files could not be put on disk for it: {why}")
