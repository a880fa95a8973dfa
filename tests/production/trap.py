"""A prefix for `computerd serve` that kills processes at a chosen step.

The daemon is the real one. Each function in STEPS first looks for a file `trap` beside the socket,
which names a moment and a victim. Springing the trap removes the file, and says who was killed.
"""

import contextlib
import functools
import inspect
import json
import os
import pkgutil
import runpy
import signal
import sys
import time
from pathlib import Path

from computerd.pool import warm_up
from computerd.pool.image import digest
from computerd.pool.pool import IsolatePool
from computerd.session.heap import Heap

PREFIX = sys.executable, "-P", __file__
STEPS = {
    "create": "store.format:install",
    "open": "store.format:connect",
    "look up": "store.requests:is_used",
    "fork": "pool.pool:IsolatePool._receive_child",
    "clone": "pool.fork_gate:ForkGate._answer_next",
    "adopt": "pool.pool:IsolatePool._adopt",
    "read log": "store.log:read_page",
    "ask": "pool.isolate:Isolate.ask",
    "mark": "calls.journal:AttemptJournal._mark",
    "call out": "calls.journal:AttemptJournal.before_outside_call",
    "settle": "calls.bridge:Bridge._settle",
    "park": "store.parked:save",
    "read parked": "store.parked:read",
    "spend": "store.parked:spend",
    "append": "store.log:append",
    "record failure": "session.execution:Execution.record",
    "commit": "store.transactions:Transactions._commit",
    "answer": "session.attempt:Attempt.answer",
    "import": "store.copies:copy_in",
}
# The roles that die with each victim. A stranger is a child that the daemon does not know yet.
VICTIMS = {
    "daemon": {"daemon"},
    "zygote": {"zygote"},
    "isolate": {"isolate", "spare"},
    "checkpoint": {"checkpoint"},
    "stranger": {"stranger", "zygote", "spare", "isolate", "checkpoint"},
    "fault": set(),
}


def set_trap(daemon, moment, victim, skip=0):
    """`moment` is "before STEP" or "after STEP". The first `skip` of them pass."""
    assert moment.partition(" ")[2] in STEPS, moment
    (daemon.home / "killed").unlink(missing_ok=True)
    (daemon.home / "trap").write_text(json.dumps([moment, victim, skip]))


def sprung(daemon):
    return not (daemon.home / "trap").exists()


def killed(daemon):
    """The roles of the processes that the sprung trap found alive."""
    return json.loads((daemon.home / "killed").read_text())


def has_checkpoint(daemon, workspace, cells):
    """Whether the daemon has adopted one after that cell. From outside, an image's writer looks the same."""
    return (daemon.home / f"checkpoint-{digest(workspace)}-{cells}").exists()


class Trap:
    def __init__(self, file):
        self._file = file
        self._pool = None

    def wrap(self, step, target):
        module, _, name = f"computerd.{target}".partition(":")
        holder, _, name = name.rpartition(".")
        owner = pkgutil.resolve_name(f"{module}:{holder}")
        function = getattr(owner, name)  # if a step is renamed, the daemon does not start

        @contextlib.contextmanager
        def watched(args):
            if isinstance(args[0], IsolatePool):
                self._pool = args[0]
            self._reach(f"before {step}")
            yield
            self._reach(f"after {step}")

        def plain(*args, **options):
            with watched(args):
                return function(*args, **options)

        async def waiting(*args, **options):
            if step == "ask" and (args[0] is self._pool._zygote or options.get("job") is warm_up.CELL):
                return await function(*args, **options)  # the pool's own, which may come at any time
            with watched(args):
                return await function(*args, **options)

        wrapper = waiting if inspect.iscoroutinefunction(function) else plain
        setattr(owner, name, functools.wraps(function)(wrapper))

    def hold_checkpoints(self):
        """While one is replaced there is none to kill, and on a busy machine any cell may earn a new one."""
        take = Heap._take_checkpoint

        def take_unless_hunted(heap):
            moment, victim, _ = self._read()
            if victim != "checkpoint" or moment.endswith(" fork"):
                take(heap)
                name = f"checkpoint-{heap._images._owner.workspace_digest}-{heap._checkpoint_at.point.cells}"
                if heap._checkpoint:
                    heap._checkpoint.add_done_callback(lambda _: self._file.with_name(name).touch())

        Heap._take_checkpoint = take_unless_hunted

    def _read(self):
        try:
            return json.loads(self._file.read_text())
        except (FileNotFoundError, ValueError):  # not set, or half written
            return None, None, 0

    def _reach(self, moment):
        wanted, victim, skip = self._read()
        if moment != wanted:
            return
        if skip:
            self._file.write_text(json.dumps([wanted, victim, skip - 1]))
            return
        deadline = time.monotonic() + 5
        while victim == "stranger" and victim not in self._living().values() and time.monotonic() < deadline:
            pass  # the clone has been allowed, and the child is best caught before its hello
        doomed = {pid: role for pid, role in self._living().items() if role in VICTIMS[victim]}
        self._file.with_name("killed").write_text(json.dumps(list(doomed.values())))
        self._file.unlink()
        if victim == "fault":
            raise MemoryError("a value that no log may quote")
        for pid in doomed:
            # On the database's thread, the loop may reap it first.
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)

    def _living(self):
        known = dict(self._pool.isolates)
        children = map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())
        roles = {pid: "stranger" for pid in children if pid not in known}
        roles |= {pid: self._role(each) for pid, each in known.items() if each.alive}
        return roles | {os.getpid(): "daemon"}

    def _role(self, isolate):
        if isolate is self._pool._zygote:
            return "zygote"
        if isolate in list(self._pool._spares):
            return "spare"
        return "checkpoint" if isolate.remote is None else "isolate"


if __name__ == "__main__":
    del sys.argv[0]
    trap = Trap(Path(sys.argv[sys.argv.index("--socket") + 1]).with_name("trap"))
    for step in STEPS.items():
        trap.wrap(*step)
    trap.hold_checkpoints()
    runpy.run_path(sys.argv[0], run_name="__main__")
