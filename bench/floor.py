"""What the machine and the engine cost with nothing of computerd around them."""

import functools
import os
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

import quickjs

from bench import programs
from bench.sampling import Samples, committer, distinct, timed


def commit(folder: Path) -> Samples:
    store = committer(folder)
    while True:
        yield timed(store, os.urandom(200), wanted=None)


def round_trip(folder: Path) -> Samples:
    here, there = socket.socketpair()
    message = os.urandom(200)

    def trip() -> bytes:
        here.sendall(message)
        return here.recv(len(message), socket.MSG_WAITALL)

    with there, subprocess.Popen(["cat"], stdin=there.fileno(), stdout=there.fileno()), here:
        while True:
            yield timed(trip, wanted=message)


def engine(program: programs.Program, folder: Path) -> Samples:
    context = quickjs.Context()
    context.eval(program.setup)
    while True:
        yield timed(context.eval, distinct(programs.called(program.body)), wanted=program.result)


MEASUREMENTS: dict[str, Callable[[Path], Samples]] = {
    "commit": commit,
    "round_trip": round_trip,
    **{f"engine_{name}": functools.partial(engine, program) for name, program in programs.CPU.items()},
}
