"""Starts a command in bubblewrap, through the launcher, and ends it."""

import asyncio
import contextlib
import fcntl
import marshal
import os
import resource
import shutil
import signal
import socket
import sys
from pathlib import Path

from computerd import confinement, pidfd
from computerd.calls.container import launcher
from computerd.calls.container.layout import LONG_COMMAND, USER_ID, Layout
from computerd.calls.container.request import MAX_WORD_BYTES, Command
from computerd.calls.container.syscalls import seccomp_filter
from computerd.config import Container
from computerd.errors import GuestError
from computerd.readiness import readable

MAX_OPEN_FILES = 16_384
# The descriptors that bubblewrap gets after the standard three.
OPTIONS_FD, FILTER_FD, STATUS_FD, COMMAND_FD = "3", "4", "5", "6"
_SEALS = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW
NO_BUBBLEWRAP = (
    "bubblewrap is not on the daemon's PATH. Install it: `apt install bubblewrap` or `dnf install bubblewrap`"
)
NAMESPACES_ADVICE = (
    "Commands need user namespaces. Set the sysctl user.max_user_namespaces above 0, and on Ubuntu set "
    "kernel.apparmor_restrict_unprivileged_userns to 0. Under systemd, add the drop-in container.conf. "
    "In Docker, give --cap-add SYS_ADMIN, and --security-opt seccomp=unconfined, apparmor=unconfined and "
    "systempaths=unconfined"
)


def unavailable(why: str) -> GuestError:
    return GuestError(f"The command was not run: {why}.", code="ERR_CONTAINER_UNAVAILABLE")


class Sandbox:
    """A command's processes, and the descriptors that lead to them. `close` it once it has `ended`."""

    def __init__(self) -> None:
        self._held = contextlib.ExitStack()
        self._pidfd: int | None = None
        self.status = self.hold(os.memfd_create("status"))
        self.outputs: list[int] = []
        self.processes = self.scratch = -1  # its /proc and its /run
        self.listeners: list[int] = []

    def hold(self, descriptor: int) -> int:
        self._held.callback(os.close, descriptor)
        return descriptor

    async def hear_from(self, channel: socket.socket) -> None:
        while True:
            await readable(channel.fileno())
            message, received, _, _ = socket.recv_fds(channel, 4096, launcher.MAX_DESCRIPTORS)
            for descriptor in received:
                os.set_inheritable(self.hold(descriptor), False)
            if message == b"forked":
                [self._pidfd] = received
            elif message == b"ready":
                self.processes, self.scratch, *self.listeners = received
                return
            else:
                raise unavailable(f"{message.decode(errors='replace') or 'no sandbox'}. {NAMESPACES_ADVICE}")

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
        _, found, rest = os.pread(self.status, 4096, 0).partition(b'"exit-code": ')
        return int(rest.split()[0]) if found else None

    def close(self) -> None:
        self._held.close()


class Launcher:
    """The launcher's process, which is started for the first command and ends when its socket closes."""

    def __init__(self) -> None:
        self._requests: socket.socket | None = None
        self._pid = 0

    async def start(
        self,
        sandbox: Sandbox,
        command: Command,
        layout: Layout,
        settings: Container,
        files: Path,
        listen: list[tuple[str, int]],
        max_file_bytes: int,
    ) -> None:
        """Raises GuestError."""
        if not (bubblewrap := shutil.which("bwrap")):
            raise unavailable(NO_BUBBLEWRAP)
        options, program, long_command = _arguments(command, layout)
        plan = launcher.Plan(
            arguments=[bubblewrap, "--args", OPTIONS_FD, "--", *program],
            files=layout.files,
            binds={f"{launcher.STAGE}/files": str(files), **layout.binds},
            hidden=layout.hidden,
            scratch_bytes=settings.max_memory_bytes // 2,
            listen=listen,
            limits={
                resource.RLIMIT_NPROC: settings.max_processes + 2,  # two are bubblewrap's
                resource.RLIMIT_FSIZE: max_file_bytes,
                resource.RLIMIT_NOFILE: MAX_OPEN_FILES,
                resource.RLIMIT_CORE: 0,
            },
            user=layout.user,
        )
        channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with channel:
            with theirs, contextlib.ExitStack() as sent:

                def sending(descriptor: int) -> int:
                    sent.callback(os.close, descriptor)
                    return descriptor

                given = [sending(_holding(marshal.dumps(dict(plan)))), sending(_holding(command.stdin))]
                for _ in "stdout", "stderr":
                    reading, writing = os.pipe()
                    sandbox.outputs.append(sandbox.hold(reading))
                    given.append(sending(writing))
                    os.fchmod(writing, 0o666)  # or another user could not open /dev/stdout
                given += [sending(_holding("\0".join(options).encode() + b"\0"))]
                given += [sending(_holding(seccomp_filter())), sandbox.status]
                given += [sending(_holding(long_command))] if long_command else []
                self._send([theirs.fileno(), *given])
            await sandbox.hear_from(channel)

    def _send(self, descriptors: list[int]) -> None:
        if self._requests is None or os.waitpid(self._pid, os.WNOHANG)[0]:
            self._spawn()
        assert self._requests
        clone = confinement.NOTIFYING_CALLS["clone"][confinement.architecture() or 0]
        socket.send_fds(self._requests, [str(clone).encode()], descriptors)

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
        if self._requests:
            self._requests.close()
            self._requests = None
            await asyncio.to_thread(os.waitpid, self._pid, 0)


def _arguments(command: Command, layout: Layout) -> tuple[list[str], list[str], bytes]:
    """Bubblewrap's options, the program with its arguments, and a command that is too long to be one."""
    options = [
        *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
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


def _holding(data: bytes) -> int:
    """A file in memory that nobody can change."""
    descriptor = os.memfd_create("computerd", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.pwrite(descriptor, data, 0)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, _SEALS)
    return descriptor
