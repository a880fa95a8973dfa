"""What cells ran under. Each cell and tick names one row of `runtimes`."""

import sqlite3

from msgspec.structs import astuple, replace

from computerd.protocol import records

_COLUMNS = "version, fingerprint, compiler, math, max_payload_bytes, max_log_bytes"
MATCHING = f"({_COLUMNS}) = (?, ?, ?, ?, ?, ?)"


def columns(runtime: records.Runtime) -> tuple[object, ...]:
    """The parameters of `MATCHING`."""
    return runtime.version, runtime.fingerprint, runtime.compiler, runtime.math, *astuple(runtime.settings)


def read(db: sqlite3.Connection, key: int) -> records.Runtime | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM runtimes WHERE id = ?", (key,)).fetchone()
    return records.Runtime(row[0], row[1], row[2], row[3], records.Settings(*row[4:])) if row else None


def add(db: sqlite3.Connection, runtime: records.Runtime) -> int:
    """Returns the id of its row, which may have been there already."""
    row = db.execute(f"SELECT id FROM runtimes WHERE {MATCHING}", columns(runtime)).fetchone()
    if row:
        return int(row[0])
    # Formats 1 and 2 did not record the host's Math. The first host to add a cell since is the likeliest.
    db.execute("UPDATE runtimes SET math = ? WHERE math = ''", (runtime.math,))
    return db.execute("INSERT INTO runtimes VALUES (NULL, ?, ?, ?, ?, ?, ?)", columns(runtime)).lastrowid or 0


def upgraded(db: sqlite3.Connection, key: int, newest: records.Runtime) -> int:
    """The row for a cell of row `key` that has replayed under `newest`. It keeps its bytecode and limits."""
    old = read(db, key) or newest
    return add(db, replace(newest, compiler=old.compiler, settings=old.settings))
