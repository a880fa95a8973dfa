"""Starts a command in bubblewrap, through the launcher, and ends it."""

import asyncio
import contextlib
import marshal
import os
import resource
import shutil
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any

from computerd import memfd, pidfd
from computerd.calls.container import launcher
from computerd.calls.container.layout import LONG_COMMAND, USER_ID, Layout
from computerd.calls.container.request import MAX_WORD_BYTES, Command
from computerd.calls.container.syscalls import seccomp_filter
from computerd.errors import GuestError
from computerd.readiness import has_hung_up, readable
from computerd.tasks import Tasks

MAX_OPEN_FILES = 16_384
SPARE_SECONDS = 10  # an older one may show programs that the host has since replaced
# The descriptors that bubblewrap gets after the standard three.
OPTIONS_FD, FILTER_FD, STATUS_FD, COMMAND_FD = "3", "4", "5", "6"
NO_BUBBLEWRAP = (
    "bubblewrap is not on the daemon's PATH. Install it: `apt install bubblewrap` or `dnf install bubblewrap`"
)
NAMESPACES_ADVICE = (
    "Commands need user namespaces. Set the sysctl user.max_user_namespaces above 0, and on Ubuntu set "
    "kernel.apparmor_restrict_unprivileged_userns to 0. Under systemd, add the drop-in container.conf. "
    "In Docker, give --cap-add SYS_ADMIN, and --security-opt seccomp=unconfined, apparmor=unconfined and "
    "systempaths=unconfined"
)
OVERLAY_ADVICE = (
    "Commands see [mounts] and the container's `root` through overlayfs. That needs Linux 5.11, and a file "
    "system that tells upper case from lower"
)


def unavailable(why: str) -> GuestError:
    return GuestError(f"The command was not run: {why}.", code="ERR_CONTAINER_UNAVAILABLE")


class Sandbox:
    """A command's processes, and the descriptors that lead to them."""

    def __init__(self, layout: Layout, channel: socket.socket) -> None:
        self.layout = layout
        self._made_at = time.monotonic()
        self._held = contextlib.ExitStack()
        self._channel = self._held.enter_context(channel)
        self._pidfd: int | None = None
        self._status = self._hold(memfd.create())
        self.outputs: list[int] = []
        self.processes = self.scratch = -1  # its /proc and its /run
        self.listeners: list[int] = []  # for the proxy

    def _hold(self, descriptor: int) -> int:
        self._held.callback(os.close, descriptor)
        return descriptor

    def is_fit_for(self, layout: Layout) -> bool:
        is_fresh = time.monotonic() < self._made_at + SPARE_SECONDS
        return layout is self.layout and is_fresh and not has_hung_up(self._channel.fileno())

    async def start(
        self, command: Command, checkout: Path, listen: list[tuple[str, int]], limits: dict[int, int]
    ) -> None:
        """`limits` are by resource. Raises GuestError."""
        if not (bubblewrap := shutil.which("bwrap")):
            raise unavailable(NO_BUBBLEWRAP)
        options, program, long_command = _arguments(command, self.layout)
        order = launcher.Order(
            arguments=[bubblewrap, "--args", OPTIONS_FD, "--", *program],
            checkout=str(checkout),
            mounts=self.layout.mounts,
            listen=listen,
            limits={resource.RLIMIT_NOFILE: MAX_OPEN_FILES, resource.RLIMIT_CORE: 0} | limits,
        )
        given = [memfd.holding(command.stdin)]
        try:
            for _ in "stdout", "stderr":
                reading, writing = os.pipe()
                self.outputs.append(self._hold(reading))
                given.append(writing)
                os.fchmod(writing, 0o666)  # or another user could not open /dev/stdout
            given += [memfd.holding("\0".join(options).encode() + b"\0"), memfd.holding(seccomp_filter())]
            given += [os.dup(self._status), *([memfd.holding(long_command)] if long_command else [])]
            with contextlib.suppress(BrokenPipeError):  # the fork has failed, and `_hear` gets the reason
                _send(self._channel, order, given)
        finally:
            for descriptor in given:
                os.close(descriptor)
        if (said := await self._hear()) != b"ready":
            advice = OVERLAY_ADVICE if b"overlay" in said else NAMESPACES_ADVICE
            raise unavailable(f"{said.decode(errors='replace') or 'no sandbox'}. {advice}")

    async def _hear(self) -> bytes:
        """The launcher's fork says "forked", and then either "ready" or what failed. Returns the second."""
        while True:
            await readable(self._channel.fileno())
            try:
                said, received, _, _ = socket.recv_fds(self._channel, 4096, launcher.MAX_DESCRIPTORS)
            except ConnectionResetError:  # the fork died with its order unread. Its reason comes next
                continue
            for descriptor in received:
                os.set_inheritable(self._hold(descriptor), False)
            if said == b"ready":
                self.processes, self.scratch, *self.listeners = received
            if said != b"forked":
                return said
            [self._pidfd] = received

    def kill(self) -> None:
        if self._pidfd is not None:
            with contextlib.suppress(ProcessLookupError):
                pidfd.kill(self._pidfd)

    async def ended(self) -> None:
        """Returns when no process of it is left."""
        if self._pidfd is not None:
            await readable(self._pidfd)
            pidfd.reap(self._pidfd)
            self._pidfd = None

    def exit_code(self) -> int | None:
        """None if it was killed, or bubblewrap could not start it."""
        _, found, rest = os.pread(self._status, 4096, 0).partition(b'"exit-code": ')
        return int(rest.split()[0]) if found else None

    async def close(self) -> None:
        with self._held:
            if not self.listeners:  # it may still wait for an order
                self._channel.shutdown(socket.SHUT_WR)
                await self._hear()
            self.kill()
            await self.ended()


class Launcher:
    """The launcher's process, which is started for the first command and ends when its socket closes."""

    def __init__(self) -> None:
        self._requests: socket.socket | None = None
        self._pid = 0
        self._spare: Sandbox | None = None
        self._tasks = Tasks()

    def sandbox(self, layout: Layout) -> Sandbox:
        """One that is ready to `start`."""
        spare, self._spare = self._spare, None
        if spare and not spare.is_fit_for(layout):
            self._tasks.spawn(spare.close())
            spare = None
        return spare or self._fork(layout)

    def prepare_next(self, layout: Layout) -> None:
        self._spare = self._spare or self._fork(layout)

    def _fork(self, layout: Layout) -> Sandbox:
        if self._requests is None or os.waitpid(self._pid, os.WNOHANG)[0]:
            self._spawn()
        assert self._requests
        channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            _send(self._requests, layout.plan, [theirs.fileno()])
        return Sandbox(layout, channel)

    def _spawn(self) -> None:
        if self._requests:
            self._requests.close()
        self._requests, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-I", "-S", "-X", "utf8", launcher.__file__],
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
                setpgroup=0,
                setsigmask=(),
                setsigdef=(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT),
            )

    async def close(self) -> None:
        if self._spare:
            await self._spare.close()
        await self._tasks.wait()
        if self._requests:
            self._requests.close()
            await asyncio.to_thread(os.waitpid, self._pid, 0)


def _send(channel: socket.socket, value: Any, descriptors: list[int]) -> None:
    with open(memfd.holding(marshal.dumps(value)), "rb") as file:
        socket.send_fds(channel, [b"!"], [file.fileno(), *descriptors])


def _arguments(command: Command, layout: Layout) -> tuple[list[str], list[str], bytes]:
    """Bubblewrap's options, the program with its arguments, and a command that is too long to be one."""
    options = [
        *("--unshare-user", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try"),
        *("--uid", USER_ID, "--gid", USER_ID, "--hostname", "computer", "--new-session"),
        *("--seccomp", FILTER_FD, "--json-status-fd", STATUS_FD, *layout.options, "--chdir", command.cwd),
    ]
    for name, value in (layout.environment | command.env).items():
        options += ["--setenv", name, value]
    if isinstance(command.words, list):
        return options, ["/bin/bash", "-c", 'exec -- "$@"', "bash", *command.words], b""
    if len(script := command.words.encode()) <= MAX_WORD_BYTES:
        return options, ["/bin/bash", "-c", "--", command.words, "bash"], b""
    return [*options, "--file", COMMAND_FD, LONG_COMMAND], ["/bin/bash", LONG_COMMAND], script
