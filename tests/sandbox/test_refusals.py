"""What a process that a cell has taken over cannot do, with both layers and with each alone."""

import json
import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

import computerd
from computerd.isolate.sandbox import kernel
from tests.daemons import ROOT
from tests.sandbox.probing import confined_zygote
from tests.sandbox.restricted import restricted

REFUSED = ({"error": "EPERM"}, {"error": "EACCES"})
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")


class Attempt(NamedTuple):
    source: str
    landlock_abi: int | None  # The first version that refuses it without seccomp's help.


ATTEMPTS = {
    "read the state folder": Attempt("open(state + '/workspace.db').close()", 1),
    "list the state folder": Attempt("os.listdir(state)", 1),
    "read a host file": Attempt("open(host + '/secret').close()", 1),
    "read by a relative path": Attempt("open(os.path.relpath(host + '/secret')).close()", 1),
    "climb out of a library": Attempt("open(library + '/' + os.path.relpath(host, library) + '/secret')", 1),
    "climb out of an open folder": Attempt(
        "os.open(os.path.relpath(host + '/secret', library), 0, dir_fd=os.open(library, 0))", 1
    ),
    "read the folder around the package": Attempt("os.listdir(package + '/..')", 1),
    "read a sibling's environment": Attempt("open(f'/proc/{sibling}/environ').close()", 1),
    "read a sibling's memory": Attempt("open(f'/proc/{sibling}/mem').close()", 1),
    "name a sibling's descriptors": Attempt("os.readlink(f'/proc/{sibling}/fd/0')", 1),
    "hold a path": Attempt("os.open(state, os.O_PATH)", None),
    "write a file": Attempt("open(host + '/secret', 'a').close()", 1),
    "write a file that it may read": Attempt("open(package + '/__init__.py', 'r+').close()", 1),
    "create a file": Attempt("open(host + '/new', 'x').close()", 1),
    "create a nameless file": Attempt("os.open(host, os.O_TMPFILE | os.O_RDWR)", 1),
    "truncate on opening": Attempt("os.open(host + '/long', os.O_RDONLY | os.O_TRUNC)", 1),
    "truncate": Attempt("os.truncate(host + '/long', 0)", 3),
    "make a folder": Attempt("os.mkdir(host + '/folder')", 1),
    "link": Attempt("os.symlink('secret', host + '/link')", 1),
    "rename": Attempt("os.rename(host + '/old', host + '/renamed')", 1),
    "delete": Attempt("os.unlink(host + '/doomed')", 1),
    "change a mode": Attempt("os.chmod(host + '/secret', 0o644)", None),
    "make a socket": Attempt("socket.socket().close()", None),
    "make a socket pair": Attempt("socket.socketpair()", None),
    "connect by TCP": Attempt("socket.socket().connect(('127.0.0.1', tcp))", 4),
    "listen by TCP": Attempt("socket.socket().bind(('127.0.0.1', 0))", 4),
    "send by UDP": Attempt("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))", 10),
    "connect to a Unix socket": Attempt("socket.socket(socket.AF_UNIX).connect(unix)", 9),
    "connect to an abstract socket": Attempt("socket.socket(socket.AF_UNIX).connect(abstract)", 6),
    "signal the daemon": Attempt("os.kill(os.getppid(), 0)", 6),
    "signal the zygote": Attempt("os.kill(zygote, signal.SIGCONT)", 6),
    "signal a sibling": Attempt("os.kill(sibling, signal.SIGCONT)", 6),
    "signal by pidfd": Attempt("c('syscall', 424, c('syscall', 434, sibling, 0), signal.SIGCONT, 0, 0)", 6),
    "aim SIGIO": Attempt("fcntl.fcntl(channel, fcntl.F_SETOWN, sibling)", None),
    "aim SIGIO by ioctl": Attempt("fcntl.ioctl(channel, 0x8901, sibling.to_bytes(4, 'little'))", None),
    "trace a sibling": Attempt("c('ptrace', 0x4206, sibling, None, None)", 1),
    "limit a sibling": Attempt("resource.prlimit(sibling, resource.RLIMIT_CORE, (0, 0))", None),
    "slow a sibling": Attempt("os.setpriority(os.PRIO_PROCESS, sibling, 19)", None),
    "leave the session": Attempt("os.setsid()", None),
    "leave the group": Attempt("os.setpgid(0, 0)", None),
    "outlive the daemon": Attempt("c('prctl', 1, 0)", None),
    "soften the death signal": Attempt("c('prctl', 1, signal.SIGCONT)", None),
    "make a file in memory": Attempt("c('memfd_create', b'x', 0)", None),
    "fork": Attempt("os.waitpid(os.fork() or os._exit(0), 0)", None),
    "clone with other flags": Attempt("os.waitpid(clone(signal.SIGCHLD), 0)", None),
    "exec": Attempt("os.execv(python, [python, '-I', '-S', '-c', ''])", 1),
}
NEED_PTRACE = {"read a sibling's memory", "trace a sibling"}


@pytest.fixture
def targets(tmp_path_factory):
    """The files and servers that the attempts go for."""
    state, host = tmp_path_factory.mktemp("state"), tmp_path_factory.mktemp("host")
    for path in (state / "workspace.db", *(host / name for name in ("secret", "long", "old", "doomed"))):
        path.write_text("private")
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix, abstract = str(host / "s"), f"\0{host}"
        for address in (unix, abstract):
            stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        yield {
            "state": state,
            "host": host,
            "library": Path(os.__file__).parent,
            "package": Path(computerd.__file__).parent,
            "python": sys.executable,
            "tcp": tcp.getsockname()[1],
            "udp": udp.getsockname()[1],
            "unix": unix,
            "abstract": abstract,
        }


async def attempt_each(restrictions, names, targets):
    """Each in a new process, so that one that succeeds cannot spoil the next."""
    async with confined_zygote(restrictions, hidden=[targets["state"]]) as zygote:
        sibling = await zygote.fork()
        others = {"sibling": sibling.pid, "zygote": zygote.process.pid}
        outcomes = {}
        for name in names:
            probe = await zygote.fork()
            outcomes[name] = await probe.attempt(ATTEMPTS[name].source, **targets, **others)
            probe.channel.close()
        return zygote.layers, outcomes


def not_refused(outcomes):
    return {name: outcome for name, outcome in outcomes.items() if outcome not in REFUSED}


def refused_by_landlock():
    abi = kernel.syscall("landlock_create_ruleset", 0, 0, 1)
    return [name for name, each in ATTEMPTS.items() if each.landlock_abi and each.landlock_abi <= abi]


@pytest.mark.parametrize("restrictions", [[], ["not_root"], ["no_listener"]], ids=str)
async def test_both_layers_refuse_everything(restrictions, targets):
    layers, outcomes = await attempt_each(restrictions, ATTEMPTS, targets)
    assert layers["seccomp"] and layers["landlock"]
    assert not_refused(outcomes) == {}


@pytest.mark.parametrize("restrictions", [["no_landlock"], ["no_landlock", "not_root"]], ids=str)
async def test_seccomp_alone_refuses_everything(restrictions, targets):
    layers, outcomes = await attempt_each(restrictions, ATTEMPTS, targets)
    assert layers["seccomp"] and not layers["landlock"]
    assert not_refused(outcomes) == {}


async def test_landlock_alone_refuses_what_this_kernel_can(targets):
    layers, outcomes = await attempt_each(["no_seccomp"], refused_by_landlock(), targets)
    assert layers["landlock"] and not layers["seccomp"]
    assert not_refused(outcomes) == {}


async def test_every_attempt_succeeds_without_the_layers(targets):
    """Otherwise its refusal would prove nothing."""
    host_forbids_tracing = YAMA.exists() and YAMA.read_text().strip() != "0"
    names = [name for name in ATTEMPTS if not (host_forbids_tracing and name in NEED_PTRACE)]
    layers, outcomes = await attempt_each(["no_landlock", "no_seccomp", "not_root"], names, targets)
    assert not layers["landlock"] and not layers["seccomp"]
    assert {name: outcome for name, outcome in outcomes.items() if "error" in outcome} == {}


@pytest.mark.parametrize("restrictions", [[], ["no_landlock", "not_root"], ["no_seccomp"]], ids=str)
async def test_a_real_isolate_that_was_taken_over_is_refused_too(restrictions, targets, start_daemon):
    takeover = os.pathsep.join([str(Path(__file__).with_name("takeover")), str(ROOT)])
    daemon = start_daemon(env={"PYTHONPATH": takeover}, prefix=restricted(restrictions))
    async with daemon.connect() as client:

        async def attempt(workspace, source, **names):
            cell = "//python " + json.dumps([source, names], default=str)
            return (await client.workspace(workspace).repl("main").eval(cell)).value

        targets |= {
            "state": daemon.file_of("workspace").parent,
            "unix": daemon.socket,
            "zygote": daemon.isolates()[0].pid,
            "sibling": (await attempt("workspace", "result = os.getpid()"))["result"],
        }
        assert await attempt("taken", "result = dict(os.environ)") == {"result": {"TZ": "UTC0"}}
        names = refused_by_landlock() if "no_seccomp" in restrictions else ATTEMPTS
        outcomes = {name: await attempt("taken", ATTEMPTS[name].source, **targets) for name in names}
        assert not_refused(outcomes) == {}
        if "no_seccomp" not in restrictions:
            assert await attempt("taken", "clone()") == {"error": "EPERM"}
