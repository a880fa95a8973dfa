"""A prefix for `computerd serve` that kills processes at a chosen step.

The daemon is the real one. Each function in STEPS first looks for a file `trap` beside the socket,
which names a moment and a victim. Springing the trap removes the file.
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
from pathlib import Path

PREFIX = sys.executable, "-P", __file__
STEPS = {
    "create": "store.format:install",
    "open": "store.format:connect",
    "look up": "store.requests:is_used",
    "take isolate": "pool.pool:IsolatePool.fresh",
    "fork": "pool.pool:IsolatePool._receive_child",
    "read log": "store.log:read_page",
    "ask": "pool.isolate:Isolate.ask",
    "accept": "calls.bridge:Bridge._accept",
    "mark": "calls.journal:AttemptJournal._mark",
    "call out": "calls.journal:AttemptJournal.before_outside_call",
    "settle": "calls.bridge:Bridge._settle",
    "append": "store.log:append",
    "record failure": "session.execution:Execution.record",
    "commit": "store.database:Database._commit",
    "answer": "session.attempt:Attempt.answer",
    "import": "store.copies:copy_in",
}


def set_trap(daemon, moment, victim, skip=0):
    """`moment` is "before STEP" or "after STEP". The first `skip` of them pass."""
    (daemon.home / "trap").write_text(json.dumps([moment, victim, skip]))


def sprung(daemon):
    return not (daemon.home / "trap").exists()


class Trap:
    def __init__(self, file):
        self._file = file
        self._pool = None

    def wrap(self, step, target):
        module, _, name = f"computerd.{target}".partition(":")
        holder, _, name = name.rpartition(".")
        owner = pkgutil.resolve_name(f"{module}:{holder}")
        function = getattr(owner, name)

        @contextlib.contextmanager
        def watched(args):
            if type(args[0]).__name__ == "IsolatePool":
                self._pool = args[0]
            self._reach(f"before {step}")
            yield
            self._reach(f"after {step}")

        def plain(*args, **options):
            with watched(args):
                return function(*args, **options)

        async def waiting(*args, **options):
            with watched(args):
                return await function(*args, **options)

        wrapper = waiting if inspect.iscoroutinefunction(function) else plain
        setattr(owner, name, functools.wraps(function)(wrapper))

    def _reach(self, moment):
        try:
            wanted, victim, skip = json.loads(self._file.read_text())
        except (FileNotFoundError, ValueError):
            return
        if moment != wanted:
            return
        if skip:
            self._file.write_text(json.dumps([wanted, victim, skip - 1]))
            return
        self._file.unlink()
        if victim == "fault":
            raise MemoryError("a value that no log may quote")
        for pid in self._pids(victim):
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)

    def _pids(self, victim):
        if victim == "daemon":
            return [os.getpid()]
        if victim == "children":  # even one that the daemon has yet to hear from
            return list(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))
        return [pid for pid, each in list(self._pool.isolates.items()) if self._role(each) == victim]

    def _role(self, isolate):
        if isolate is self._pool._zygote:
            return "zygote"
        return "checkpoint" if isolate.remote is None else "isolate"


if __name__ == "__main__":
    del sys.argv[0]
    trap = Trap(Path(sys.argv[sys.argv.index("--socket") + 1]).with_name("trap"))
    for step in STEPS.items():
        trap.wrap(*step)
    runpy.run_path(sys.argv[0], run_name="__main__")
