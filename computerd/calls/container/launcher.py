"""A small process that forks once for each command, and prepares what bubblewrap cannot.

The fork gets a network with the proxy's listening sockets, puts the folders that the sandbox shows where
an unprivileged user can reach them, stops being root, takes its limits, and becomes bubblewrap. It is the
first process of its own namespace of pids, so its death is the death of all that the command started.
The fork is made ahead of time with a `Plan`, which all commands share, and then waits for its `Order`.

This file runs as a script, and imports nothing of computerd.
"""

import contextlib
import ctypes
import fcntl
import marshal
import os
import re
import resource
import signal
import socket
import stat
import struct
from typing import Any, TypedDict

STAGE = "/sys"  # covered in the fork's own namespace of mounts, since nothing is needed from there
FILES = f"{STAGE}/files"
SCRATCH = f"{STAGE}/scratch"
EMPTY = f"{STAGE}/empty"
MAX_DESCRIPTORS = 250  # in one message

NEW_MOUNTS, NEW_IPC, NEW_USER, NEW_PIDS, NEW_NETWORK = 0x20000, 1 << 27, 1 << 28, 1 << 29, 1 << 30
SIBLING = 0x8000  # so the fork is the daemon's own child
NO_SUID_OR_DEVICES, NO_EXEC, BIND, RECURSIVE, PRIVATE = 0x6, 0x8, 0x1000, 0x4000, 0x40000
PIDFD_OPEN = 434
PR_SET_PDEATHSIG, PR_SET_DUMPABLE = 1, 4
SET_INTERFACE_FLAGS, INTERFACE_UP = 0x8914, 1

_libc = ctypes.PyDLL(None, use_errno=True)


class Plan(TypedDict):
    files: dict[str, str]  # a path under STAGE, and its text
    binds: dict[str, str]  # a path under STAGE, and the host's file or folder
    overlays: dict[str, str]  # the same, for folders that may hold sockets
    hidden: list[str]  # paths within those
    pinned: list[str]  # folders of the checkout that a command cannot rename or remove, the deepest first
    scratch_bytes: int
    user: tuple[int, int]
    clone: int  # that system call's number


class Order(TypedDict):
    arguments: list[str]  # of bubblewrap, its path first
    checkout: str
    mounts: dict[str, str]  # a path under STAGE, and the real path of the host's folder
    listen: list[tuple[str, int]]
    limits: dict[int, int]


def _check(what: str, result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    _check(f"mounting {target}", _libc.mount(*names, ctypes.c_ulong(flags), options.encode() or None))


def _write(path: str, text: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    os.write(descriptor, text.encode())
    os.close(descriptor)


def _map_user(user: tuple[int, int]) -> None:
    _write("/proc/self/setgroups", "deny")
    for name, number in zip(("uid_map", "gid_map"), user, strict=True):
        _write(f"/proc/self/{name}", f"{number} {number} 1")


def _give_up_root(user: tuple[int, int]) -> None:
    """The namespace of users makes the limit on processes count this command's alone."""
    os.setgroups([])
    os.setgid(user[1])
    os.setuid(user[0])
    _libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    _check("making a user namespace", _libc.unshare(NEW_USER))
    _map_user(user)


def _bind(binds: dict[str, str]) -> None:
    for path, source in binds.items():
        if os.path.isdir(source):
            os.makedirs(path)
            _mount(source, path, "", BIND | RECURSIVE)
        elif os.path.isfile(source):  # a copy, since every mount slows bubblewrap
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(source, "rb") as original, open(path, "wb") as copy:
                copy.write(original.read())


def _show_mount(path: str, source: str) -> None:
    """It is left empty if the folder has gone, or if a link has taken its place or that of one above it."""
    os.makedirs(path)
    try:
        folder = f"/proc/self/fd/{os.open(source, os.O_PATH | os.O_DIRECTORY)}"
    except OSError:
        return
    if os.readlink(folder) == source:
        with open("/proc/self/mountinfo", "rb") as table:
            escaped = [line.split(b" ")[4] for line in table]
        points = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), each) for each in escaped)
        _overlay(folder, path, list(map(os.fsdecode, points)))


def _overlay(folder: str, path: str, mount_points: list[str]) -> None:
    """Show a folder so that its sockets and FIFOs lead nowhere. A read-only bind would leave them usable.

    An overlay cannot span file systems. So a folder with a mount point below it is rebuilt entry by entry.
    """
    prefix = os.readlink(folder).removesuffix("/") + "/"
    if not any(each.startswith(prefix) for each in mount_points):
        layers = f"lowerdir={folder}:{EMPTY}".encode()
        mounted = _libc.mount(
            b"overlay", os.fsencode(path), b"overlay", ctypes.c_ulong(NO_SUID_OR_DEVICES), layers
        )
        _check("making an overlay", mounted)
        return
    if os.geteuid() == 0:
        found = os.stat(folder)
        os.chown(path, found.st_uid, found.st_gid)
        os.chmod(path, stat.S_IMODE(found.st_mode))
    for name in os.listdir(folder) if os.access(folder, os.R_OK | os.X_OK) else ():
        with contextlib.suppress(FileNotFoundError):  # the host has just removed it
            entry = os.open(f"{folder}/{name}", os.O_PATH | os.O_NOFOLLOW)
            source, target, mode = f"/proc/self/fd/{entry}", f"{path}/{name}", os.fstat(entry).st_mode
            if stat.S_ISDIR(mode):
                os.mkdir(target)
                _overlay(source, target, mount_points)
            elif stat.S_ISREG(mode):
                _write(target, "")
                _mount(source, target, "", BIND)
            elif stat.S_ISLNK(mode):
                os.symlink(os.readlink("", dir_fd=entry), target)
            os.close(entry)


def _show_checkout(checkout: str, pinned: list[str]) -> None:
    """A folder cannot be renamed or removed while anything is mounted on it, in any view of the checkout.

    The pins go in a second view, which the scratch space then covers. In the first view they would make
    `rename` fail between the folders.
    """
    os.mkdir(FILES)
    for view in FILES, f"{FILES}/run":
        _mount(checkout, view, "", BIND)
    for folder in pinned:
        _mount(EMPTY, f"{FILES}/run{folder}", "", BIND)
    _mount(SCRATCH, f"{FILES}/run", "", BIND)


def _stage(plan: Plan) -> None:
    _mount("none", "/", "", RECURSIVE | PRIVATE)
    _mount("proc", "/proc", "proc", NO_SUID_OR_DEVICES | NO_EXEC)
    _mount("stage", STAGE, "tmpfs", NO_SUID_OR_DEVICES, "mode=755")
    for path, text in plan["files"].items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _write(path, text)
    os.mkdir(EMPTY)
    _bind(plan["binds"])
    for path, source in plan["overlays"].items():
        _show_mount(path, source)
    _write(f"{STAGE}/blank", "")
    for path in filter(os.path.exists, plan["hidden"]):
        _mount(EMPTY if os.path.isdir(path) else f"{STAGE}/blank", path, "", BIND)
    os.mkdir(SCRATCH)
    _mount("scratch", SCRATCH, "tmpfs", NO_SUID_OR_DEVICES, f"size={plan['scratch_bytes']},nr_inodes=200k")


def _receive(channel: socket.socket) -> tuple[Any, list[int]]:
    """A message is descriptors, of which the first is a file with a value in it."""
    _, received, _, _ = socket.recv_fds(channel, 1, MAX_DESCRIPTORS)
    if not received:
        os._exit(0)
    for descriptor in received:
        os.set_inheritable(descriptor, False)
    with open(received[0], "rb") as file:
        return marshal.load(file), received[1:]


def _become_sandbox(plan: Plan, channel: socket.socket) -> None:
    """Sends the daemon two messages, "forked" and "ready", each with descriptors: see `Sandbox._hear`."""
    own_pidfd = _check("pidfd_open", _libc.syscall(PIDFD_OPEN, 1, 0))
    socket.send_fds(channel, [b"forked"], [own_pidfd])
    is_root = os.geteuid() == 0
    if not is_root:
        _map_user(plan["user"])
    _stage(plan)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_UP))
    _write("/proc/self/oom_score_adj", "1000")
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    told = [os.open("/proc", os.O_RDONLY), os.open(SCRATCH, os.O_RDONLY)]

    order, descriptors = _receive(channel)
    program = os.open(order["arguments"][0], os.O_PATH)
    _show_checkout(order["checkout"], plan["pinned"])
    for path, source in order["mounts"].items():
        _show_mount(path, source)
    told += [socket.create_server(address, backlog=1024).detach() for address in order["listen"]]
    if is_root:
        _give_up_root(plan["user"])
    for kind, wanted in order["limits"].items():
        most = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (wanted if most < 0 else min(wanted, most),) * 2)
    _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    socket.send_fds(channel, [b"ready"], told)  # this fails if the daemon has died before that
    # Each was received above the number that it takes, so none is overwritten before its turn.
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
    os.execve(program, ["bwrap", *order["arguments"][1:]], {})


def _launch(plan: Plan, channel: socket.socket) -> None:
    namespaces = NEW_MOUNTS | NEW_PIDS | NEW_NETWORK | NEW_IPC | (NEW_USER if os.geteuid() else 0)
    clone, flags = plan["clone"], SIBLING | namespaces | signal.SIGCHLD
    pid = -1
    try:
        pid = _check("making namespaces", _libc.syscall(*map(ctypes.c_long, (clone, flags, 0, 0, 0, 0))))
        if pid == 0:
            _become_sandbox(plan, channel)
    except OSError as error:
        with contextlib.suppress(OSError):
            channel.send(os.fsencode(f"{error.strerror} {error.filename or ''}".strip()))
    finally:
        if pid == 0:
            os._exit(1)


def serve(requests: socket.socket) -> None:
    """A request is a plan, with a socket for the fork."""
    for inherited in map(int, os.listdir("/proc/self/fd")):  # none of the daemon's may reach a command
        with contextlib.suppress(OSError):  # the listing's own
            os.set_inheritable(inherited, False)
    os.chdir("/")
    os.umask(0o022)
    while True:
        plan, [descriptor] = _receive(requests)
        with socket.socket(fileno=descriptor) as channel:
            _launch(plan, channel)


if __name__ == "__main__":
    serve(socket.socket(fileno=0))
