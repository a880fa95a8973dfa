"""One command in its turn: refresh the checkout, run, find the changes, and commit them or none."""

import asyncio
import contextlib
import functools
import os
import resource
import signal
import sqlite3
import sys
import time
from collections.abc import Awaitable, Iterator
from typing import Any, TypeVar

from computerd import fairness
from computerd.calls.container import commit, refresh, usage
from computerd.calls.container.checkout import Checkout, Entry
from computerd.calls.container.layout import Layout
from computerd.calls.container.output import MAX_TEXT_BYTES, Output
from computerd.calls.container.proxy import Proxy
from computerd.calls.container.request import EXEC, Command, Context
from computerd.calls.container.sandbox import NAMESPACES_ADVICE, Launcher, Sandbox, unavailable
from computerd.calls.container.scan import Change, scan
from computerd.config import Container
from computerd.errors import ComputerdError, GuestError
from computerd.protocol import records
from computerd.store import attempts, reserve
from computerd.store.files.nodes import Volume
from computerd.tasks import Tasks

T = TypeVar("T")
TIMED_OUT, KILLED = 124, 128 + signal.SIGKILL
CHANGE_BYTES = 1000  # what one change weighs, for `fairness`
TOO_MUCH_WRITTEN = "it wrote more than max_write_bytes under [container]"


class _NotKept(GuestError):
    def __init__(self, why: str, code: str | None) -> None:
        super().__init__(f"The command ran, but none of its changes to files were kept: {why}.", code=code)


class Run:
    def __init__(
        self,
        command: Command,
        context: Context,
        checkout: Checkout,
        launcher: Launcher,
        layout: Layout,
        settings: Container,
    ) -> None:
        self._command = command
        self._context = context
        self._checkout = checkout
        self._launcher = launcher
        self._layout = layout
        self._settings = settings
        self._proxy = Proxy(lambda: context.grants.egress)
        self._sandbox: Sandbox | None = None
        self._tasks = Tasks()
        self._killed: tuple[int, str] | None = None  # its exit code, and why. What it has written stays
        self._failure: GuestError | None = None  # then nothing stays
        self._timeout_ms = min(command.timeout_ms or settings.timeout_ms, context.limits.max_timeout_ms)
        payload = context.limits.max_payload_bytes
        most, name = (
            payload if command.wants_bytes else min(MAX_TEXT_BYTES, payload // 8),
            os.urandom(6).hex(),
        )
        self._stdout, self._stderr = self._outputs = [
            Output(each, checkout.path.with_name(f"{name}.{each}"), most) for each in ("stdout", "stderr")
        ]

    def abandon(self) -> None:
        """End it and keep nothing, unless its commit has begun."""
        self._fail(GuestError("The command was cancelled.", code="ABORT_ERR"))
        self._tasks.cancel()

    def _fail(self, failure: GuestError) -> None:
        self._failure = self._failure or failure
        if self._sandbox:
            self._sandbox.kill()

    def _kill(self, exit_code: int, why: str) -> None:
        self._killed = self._killed or (exit_code, why)
        if self._sandbox:
            self._sandbox.kill()

    async def run(self) -> dict[str, Any]:
        with contextlib.closing(self._stdout), contextlib.closing(self._stderr):
            await self._in_checkout(self._refresh(), ran=False)
            exit_code = KILLED
            try:
                try:
                    exit_code = await self._execute()
                finally:
                    changes = await self._in_checkout(self._scan(), ran=True)
                with self._storing_output():
                    await self._add_notes()
                    changes += [*self._stdout.as_change(), *self._stderr.as_change()]
                await self._commit(changes)
            except _NotKept as error:
                ends = "".join(
                    f"\nThe end of its {each.name}:\n{each.end()}" for each in self._outputs if each.size
                )
                raise GuestError(
                    f"{error.message} Its exit code was {exit_code}.{ends}", code=error.code
                ) from None
            return self._result(exit_code)

    async def _in_checkout(self, work: Awaitable[T], *, ran: bool) -> T:
        """If that work stops half way, the manifest can no longer be trusted."""
        try:
            return await work
        except BaseException as error:
            self._checkout.is_spoiled = True
            if isinstance(error, GuestError | ComputerdError):
                why, code = error.message, error.code
            elif isinstance(error, OSError):
                why, code = str(error.strerror), "EIO"
            else:
                raise
            if ran:
                raise self._failure or _NotKept(why, code) from None
            raise unavailable(f"the workspace's files could not be put on disk for it: {why}") from None

    async def _refresh(self) -> None:
        checkout, journal = self._checkout, self._context.journal
        database = journal.database
        await journal.run(lambda _: None, writes=False, size=0)  # the writes that came before it
        if not checkout.store_watch.is_quiet(database):
            room = reserve.room_above(checkout.path.parent, 0)
            most = min(checkout.disk_bytes + room, 2 * self._context.limits.max_workspace_bytes)

            def work(db: sqlite3.Connection) -> None:
                refresh.refresh(checkout, db, checkout.store_watch.take(database, journal.epoch, db), most)

            await journal.run(work, writes=False, size=None)
        if not refresh.is_ready(checkout):
            await asyncio.to_thread(refresh.make_ready, checkout)

    async def _execute(self) -> int:
        if self._failure:
            raise self._failure
        limits = {
            resource.RLIMIT_NPROC: self._settings.max_processes + 2,  # two are bubblewrap's
            resource.RLIMIT_FSIZE: self._context.limits.max_workspace_bytes,
        }
        disk, ended = usage.DiskUse(self._checkout, self._settings.max_write_bytes), asyncio.Event()
        sandbox = self._sandbox = self._launcher.sandbox(self._layout)
        alarm = asyncio.get_running_loop().call_later(self._timeout_ms / 1000, self._time_out)
        try:
            await sandbox.start(self._command, self._checkout.path, self._proxy.addresses, limits)
            self._launcher.prepare_next(self._layout)
            self._proxy.start(sandbox.listeners)
            for output, pipe in zip(self._outputs, sandbox.outputs, strict=True):
                self._tasks.spawn(self._read(output, pipe))
            for check in self._check_limits, self._check_writes:
                self._tasks.spawn(usage.repeat(functools.partial(check, sandbox, disk), ended))
            if self._failure or self._killed:
                sandbox.kill()
            await sandbox.ended()
            alarm.cancel()
            ended.set()
            await self._tasks.wait(self._timeout_ms / 1000)  # a watcher may never take the rest
            with self._storing_output():
                for output, pipe in zip(self._outputs, sandbox.outputs, strict=True):
                    output.read_rest(pipe)
            return self._exit_code(sandbox)
        except GuestError:
            if self._failure or self._killed:  # before it was ready
                return self._exit_code(sandbox)
            raise
        finally:
            alarm.cancel()
            self._tasks.cancel()
            await self._tasks.wait()
            await self._proxy.close()
            await sandbox.close()

    def _exit_code(self, sandbox: Sandbox) -> int:
        if self._failure:
            raise self._failure
        if self._killed:
            return self._killed[0]
        if (exit_code := sandbox.exit_code()) is not None:
            return exit_code
        said = self._stderr.end().strip()
        if not said.startswith("bwrap:"):  # the kernel or an operator killed it
            return KILLED
        if said.startswith("bwrap: Can't chdir"):
            cwd = self._command.cwd
            raise GuestError(
                f"The command was not run: its cwd {cwd} is no directory.", code="ENOENT", path=cwd
            )
        if said.startswith("bwrap: execvp"):
            raise unavailable(f"{said}. The container's programs must include /bin/bash")
        is_forbidden = "namespace" in said or said.endswith(("Operation not permitted", "Permission denied"))
        raise unavailable(f"{said}. {NAMESPACES_ADVICE}" if is_forbidden else said)

    def _time_out(self) -> None:
        self._kill(TIMED_OUT, f"it did not finish in {self._timeout_ms:.0f} ms")

    async def _read(self, output: Output, pipe: int) -> None:
        limit = self._settings.max_output_bytes
        with self._storing_output():
            if not await output.read_from(pipe, self._context.on_output, limit):
                self._kill(KILLED, f"it printed more than max_output_bytes under [container] ({limit})")

    @contextlib.contextmanager
    def _storing_output(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._fail(_NotKept(f"its output could not be stored ({error.strerror})", "ENOSPC"))

    async def _check_limits(self, sandbox: Sandbox, disk: usage.DiskUse) -> None:
        if not self._context.grants.container:
            self._fail(_NotKept("the container's grant was withdrawn", "ERR_CONTAINER_DENIED"))
        self._proxy.drop_withdrawn()
        if disk.is_full():
            self._fail(_NotKept("the daemon's disk is full", "ENOSPC"))
        limit = self._settings.max_memory_bytes
        if await usage.check(usage.exceeds_memory, sandbox.processes, sandbox.scratch, limit):
            self._kill(KILLED, f"it took more memory than max_memory_bytes under [container] ({limit})")

    async def _check_writes(self, sandbox: Sandbox, disk: usage.DiskUse) -> None:
        """Apart from the other limits, since it can take seconds."""
        if disk.is_suspect() and await usage.check(disk.exceeds_limit, sandbox.processes):
            self._fail(_NotKept(TOO_MUCH_WRITTEN, "ENOSPC"))

    async def _scan(self) -> list[Change]:
        checkout = self._checkout
        if checkout.disk_watch.is_quiet() and not checkout.shut:
            return []
        return await asyncio.to_thread(scan, checkout)

    async def _add_notes(self) -> None:
        notes = self._proxy.refusals + (
            [f"the command was killed: {self._killed[1]}"] if self._killed else []
        )
        if said := "".join(f"\ncomputerd: {note}" for note in notes):
            data = (said + "\n").encode()[self._stderr.ends_a_line :]
            self._stderr.add(data)
            if on_output := self._context.on_output:
                self._tasks.spawn(on_output("stderr", data))
                await self._tasks.wait(1)
                self._tasks.cancel()

    async def _commit(self, changes: list[Change]) -> None:
        context, now = self._context, time.time() * 1000
        if commit.new_bytes(changes) > self._settings.max_write_bytes:
            raise _NotKept(TOO_MUCH_WRITTEN, "ENOSPC")
        actions = await fairness.run(len(changes) * CHANGE_BYTES, commit.actions, changes, context.seq)
        if self._failure:
            raise self._failure
        if not changes:
            return
        most, journal = context.limits.max_workspace_bytes, context.journal

        def work(db: sqlite3.Connection) -> list[tuple[Entry, int]]:
            volume = Volume(db, now, max(most - journal.database.used_bytes, 0), sys.maxsize)
            stored = commit.commit(volume, self._checkout, changes)
            attempts.save(db, journal.attempt, records.encode(actions), {})
            return stored

        try:
            stored = await journal.run(work, writes=True, size=None)
        except GuestError as error:
            full = f"the workspace is full: max_workspace_bytes is {most}"
            raise _NotKept(full if error.code == "ENOSPC" else error.message, error.code) from None
        for entry, node in stored:
            entry.stored = node, now
        journal.actions += actions
        await journal.before_outside_call()  # which syncs

    def _result(self, exit_code: int) -> dict[str, Any]:
        result: dict[str, Any] = {"exitCode": exit_code}
        for output in self._outputs:
            result[output.name] = output.whole() if self._command.wants_bytes else output.text()
            if result[output.name] is None:
                too_large = records.payload_too_large(
                    EXEC, "response", self._context.limits.max_payload_bytes
                )
                raise GuestError(f"{too_large.message}. The output is in {output.path}", code=too_large.code)
        return result | {"timedOut": True} if self._killed and self._killed[0] == TIMED_OUT else result
