"""What every side of the benchmark shares. Peers import it too, so it needs only the standard library.

A measurement is an endless generator: it sets up, then does the work once for each sample it yields.
"""

import itertools
import sqlite3
import time
import uuid
from collections.abc import AsyncGenerator, Callable, Generator
from pathlib import Path

# A figure, or a figure and a baseline. The median of the baselines is taken off each figure.
Sample = float | tuple[float, float]
Samples = AsyncGenerator[Sample, None]
PeerSamples = Generator[Sample, None, None]

serial = itertools.count(1)


def distinct(source: str) -> str:
    """The same code as text never seen before, which no cache of compiled source can serve."""
    return f"{source} // {next(serial)}"


def check(got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"wanted {wanted!r:.200}, got {got!r:.500}")


def ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def timed(work: Callable[..., object], *args: object, wanted: object) -> float:
    start = time.perf_counter()
    got = work(*args)
    elapsed = ms_since(start)
    check(got, wanted)
    return elapsed


def database(folder: Path) -> sqlite3.Connection:
    db = sqlite3.connect(folder / f"rows-{uuid.uuid4()}.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (data BLOB)")
    return db


def committer(folder: Path) -> Callable[[bytes], None]:
    """A function that makes its argument durable, as one row of a new SQLite file."""
    db = database(folder)

    def commit(data: bytes) -> None:
        db.execute("INSERT INTO rows VALUES (?)", [data])

    return commit


def stored(folder: Path, data: bytes) -> Callable[[], bytes]:
    """A function that reads `data` back from a new SQLite file."""
    db = database(folder)
    db.execute("INSERT INTO rows VALUES (?)", [data])
    return lambda: db.execute("SELECT data FROM rows").fetchone()[0]
