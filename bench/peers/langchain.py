"""langchain-quickjs, QuickJS as wasm in the caller's process, through its middleware with no model."""

import contextlib
import functools
import itertools
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langchain_quickjs import CodeInterpreterMiddleware

from bench import programs
from bench.sampling import PeerSamples, check, committer, distinct, ms_since, serial, stored, timed

os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"
warnings.filterwarnings("ignore", message=".*beta")
_middleware = CodeInterpreterMiddleware(mode="thread")


@contextlib.contextmanager
def _session(snapshot: bytes | None = None) -> Iterator[Any]:
    key = f"session-{next(serial)}"
    try:
        if snapshot:
            _middleware.before_agent({"_quickjs_slot_id": key, "_quickjs_snapshot_payload": snapshot}, None)
        yield _middleware._registry.get(key)
    finally:
        _middleware._registry.evict(key)


def _eval(session: Any, source: str) -> str:
    """Its results are text."""
    outcome = session.eval_sync(distinct(source))
    check(outcome.error_type and outcome.error_message, None)
    return str(outcome.result)


def eval_durable_raw_10mb(folder: Path) -> PeerSamples:
    """Commits the whole snapshot, which is far quicker than the package's own way, a bsdiff patch."""
    commit = committer(folder)
    with _session() as session:
        _eval(session, f"{programs.heap(10)}; var x = 0")
        for x in itertools.count(1):
            start = time.perf_counter()
            check(_eval(session, "x += 1"), str(x))
            # The last one is kept meanwhile, as the package keeps it. Else each would fault in new memory.
            snapshot = session.create_snapshot()
            commit(snapshot)
            yield ms_since(start)


def new_session(folder: Path) -> PeerSamples:
    while True:
        start = time.perf_counter()
        with _session() as session:
            check(_eval(session, "var x = 0; x += 1"), "1")
            elapsed = ms_since(start)
        yield elapsed


def resume(folder: Path, setup: str = "") -> PeerSamples:
    """A snapshot costs the same to load however long its state took to compute."""
    with _session() as session:
        _eval(session, f"{setup}; {programs.HEAVY_CELL}; var x = 0")
        read = stored(folder, session.create_snapshot())
    while True:
        start = time.perf_counter()
        with _session(read()) as session:
            check(_eval(session, "x += 1"), "1")
            elapsed = ms_since(start)
        yield elapsed


def computation(program: programs.Program, folder: Path) -> PeerSamples:
    with _session() as session:
        _eval(session, f"{program.setup}; 0")
        while True:
            total = timed(_eval, session, programs.called(program.body), wanted=str(program.result))
            yield total, timed(_eval, session, "1", wanted="1")


MEASUREMENTS = {
    "eval_durable_raw_10mb": eval_durable_raw_10mb,
    "new_session": new_session,
    "resume": resume,
    "resume_10mb": functools.partial(resume, setup=programs.heap(10)),
    **{name: functools.partial(computation, program) for name, program in programs.CPU.items()},
}
