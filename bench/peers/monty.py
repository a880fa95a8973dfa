"""pydantic-monty, a Python sandbox in pooled processes. Durability is the caller's: commit a `dump()`."""

import time
from pathlib import Path

from pydantic_monty import Monty

from bench.sampling import PeerSamples, check, committer, ms_since, serial, stored

# A dump grows with every cell, so only a session's first cells are timed.
CELLS_PER_SESSION = 200


def _step() -> str:
    return f"x += 1  # {next(serial)}\nx"


def eval_durable(folder: Path) -> PeerSamples:
    commit = committer(folder)
    with Monty() as pool:
        while True:
            with pool.checkout() as session:
                session.feed_run("x = 0")
                for x in range(1, CELLS_PER_SESSION + 1):
                    source, start = _step(), time.perf_counter()
                    got = session.feed_run(source)
                    commit(session.dump())
                    yield ms_since(start)
                    check(got, x)


def resume(folder: Path) -> PeerSamples:
    """A snapshot costs the same to load however long its state took to compute."""
    with Monty() as pool:
        with pool.checkout() as session:
            session.feed_run("x = 0")
            read = stored(folder, session.dump())
        while True:
            start = time.perf_counter()
            with pool.checkout() as session:
                session.load_session(read())
                check(session.feed_run(_step()), 1)
                elapsed = ms_since(start)
            yield elapsed


MEASUREMENTS = {"eval_durable": eval_durable, "resume": resume}
