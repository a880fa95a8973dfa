"""Attends a command's processes: reads their output, serves their proxy, and kills them at a limit."""

import asyncio
import contextlib
import functools
import os
import resource
import signal
from collections.abc import Iterator

from computerd.calls.container import usage
from computerd.calls.container.checkout import Checkout
from computerd.calls.container.layout import Layout
from computerd.calls.container.output import MAX_TEXT_BYTES, Output
from computerd.calls.container.proxy import Proxy
from computerd.calls.container.request import Command, Context
from computerd.calls.container.sandbox import NAMESPACES_ADVICE, Launcher, Sandbox, unavailable
from computerd.config import Container
from computerd.errors import GuestError
from computerd.tasks import Tasks

TIMED_OUT, KILLED = 124, 128 + signal.SIGKILL
TOO_MUCH_WRITTEN = "it wrote more than max_write_bytes under [container]"


class NotKept(GuestError):
    def __init__(self, why: str, code: str | None) -> None:
        super().__init__(f"The command ran, but none of its changes to files were kept: {why}.", code=code)


class Supervisor:
    def __init__(self, command: Command, context: Context, checkout: Checkout, settings: Container) -> None:
        self._command = command
        self._context = context
        self._checkout = checkout
        self._settings = settings
        self._proxy = Proxy(lambda: context.grants.egress)
        self._sandbox: Sandbox | None = None
        self._tasks = Tasks()
        self._timeout_ms = min(command.timeout_ms or settings.timeout_ms, context.limits.max_timeout_ms)
        self._why_killed = ""
        self.killed_with: int | None = None  # the exit code of a command that the daemon ended
        self.is_cancelled = False
        self.not_kept: NotKept | None = None
        payload, name = context.limits.max_payload_bytes, os.urandom(6).hex()
        in_memory = payload if command.wants_bytes else min(MAX_TEXT_BYTES, payload // 8)
        self.stdout, self.stderr = self.outputs = [
            Output(each, checkout.path.with_name(f"{name}.{each}"), in_memory)
            for each in ("stdout", "stderr")
        ]

    def cancel(self) -> None:
        """Kill it, and stop waiting for a client that is slow to take its output."""
        self.is_cancelled = True
        self._kill(KILLED, "")
        self._tasks.cancel()

    def _kill(self, exit_code: int, why: str) -> None:
        if self.killed_with is None:
            self.killed_with, self._why_killed = exit_code, why
        if self._sandbox:
            self._sandbox.kill()

    def _give_up(self, why: str) -> None:
        """For a command whose changes cannot be stored."""
        self.not_kept = self.not_kept or NotKept(why, "ENOSPC")
        self._kill(KILLED, "")

    async def run(self, launcher: Launcher, layout: Layout) -> int:
        """Returns its exit code, once no process of it is left. Raises GuestError if it could not start."""
        sandbox = self._sandbox = launcher.sandbox(layout)
        late = f"it did not finish in {self._timeout_ms:.0f} ms"
        alarm = asyncio.get_running_loop().call_later(self._timeout_ms / 1000, self._kill, TIMED_OUT, late)
        try:
            disk = usage.DiskUse(self._checkout, self._settings.max_write_bytes)
            await sandbox.start(self._command, self._checkout.path, self._proxy.addresses, self._rlimits())
            launcher.prepare_next(layout)
            await self._attend(sandbox, disk, alarm)
        except GuestError:
            if self.killed_with is None:  # otherwise it was killed before it was ready
                raise
        else:
            if self.killed_with is None:
                return self._exit_code(sandbox)
        finally:
            alarm.cancel()
            self._tasks.cancel()
            await self._tasks.wait()
            await self._proxy.close()
            await sandbox.close()
        return self.killed_with

    def _rlimits(self) -> dict[int, int]:
        return {
            resource.RLIMIT_NPROC: self._settings.max_processes + 2,  # two are bubblewrap's
            resource.RLIMIT_FSIZE: self._context.limits.max_workspace_bytes,
        }

    async def _attend(self, sandbox: Sandbox, disk: usage.DiskUse, alarm: asyncio.TimerHandle) -> None:
        ended = asyncio.Event()
        self._proxy.start(sandbox.listeners)
        if self.killed_with is None:
            for output, pipe in zip(self.outputs, sandbox.outputs, strict=True):
                self._tasks.spawn(self._read(output, pipe))
            for check in self._check_limits, self._check_writes:
                self._tasks.spawn(usage.repeat(functools.partial(check, sandbox, disk), ended))
        else:
            sandbox.kill()
        await sandbox.ended()
        alarm.cancel()
        ended.set()
        await self._tasks.wait(self._timeout_ms / 1000)  # a client may never take the rest of the output
        with self.storing_output():
            for output, pipe in zip(self.outputs, sandbox.outputs, strict=True):
                output.read_rest(pipe)

    def _exit_code(self, sandbox: Sandbox) -> int:
        if (exit_code := sandbox.exit_code()) is not None:
            return exit_code
        said = self.stderr.end().strip()
        if not said.startswith("bwrap:"):  # the kernel or an operator killed it
            return KILLED
        if said.startswith("bwrap: Can't chdir"):
            cwd = self._command.cwd
            message = f"The command was not run: its cwd {cwd} is no directory."
            raise GuestError(message, code="ENOENT", path=cwd)
        if said.startswith("bwrap: execvp"):
            raise unavailable(f"{said}. The container's programs must include /bin/bash")
        is_forbidden = "namespace" in said or said.endswith(("Operation not permitted", "Permission denied"))
        raise unavailable(f"{said}. {NAMESPACES_ADVICE}" if is_forbidden else said)

    async def _read(self, output: Output, pipe: int) -> None:
        limit = self._settings.max_output_bytes
        with self.storing_output():
            if not await output.read_from(pipe, self._context.on_output, limit):
                self._kill(KILLED, f"it printed more than max_output_bytes under [container] ({limit})")

    @contextlib.contextmanager
    def storing_output(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._give_up(f"its output could not be stored ({error.strerror})")

    async def _check_limits(self, sandbox: Sandbox, disk: usage.DiskUse) -> None:
        if not self._context.grants.container:
            self._kill(KILLED, "the container's grant was withdrawn")
        self._proxy.drop_withdrawn()
        if disk.is_full():
            self._give_up("the daemon's disk is full")
        limit = self._settings.max_memory_bytes
        if await usage.check(usage.exceeds_memory, sandbox.processes, sandbox.scratch, limit):
            self._kill(KILLED, f"it took more memory than max_memory_bytes under [container] ({limit})")

    async def _check_writes(self, sandbox: Sandbox, disk: usage.DiskUse) -> None:
        """It runs apart from the other checks, since measuring a tree can take seconds."""
        if disk.is_suspect() and await usage.check(disk.exceeds_limit, sandbox.processes):
            self._give_up(TOO_MUCH_WRITTEN)

    async def add_notes(self) -> None:
        """Say in its stderr which origins were refused, and why it was killed."""
        killed = [f"the command was killed: {self._why_killed}"] if self._why_killed else []
        if notes := "".join(f"computerd: {note}\n" for note in self._proxy.refusals + killed):
            data = (notes if self.stderr.ends_a_line else f"\n{notes}").encode()
            self.stderr.add(data)
            if (on_output := self._context.on_output) and not self.is_cancelled:
                self._tasks.spawn(on_output("stderr", data))
                await self._tasks.wait(1)
                self._tasks.cancel()
