"""Consistent copies of a workspace's file. These block, and use connections of their own."""

import contextlib
import sqlite3
from pathlib import Path

from computerd.errors import ComputerdError
from computerd.store import branches, format, parked, waits

FAILURES = sqlite3.Error, OSError


def copy_out(path: Path, copy: Path) -> None:
    """Read-only, so the workspace's own connection stays the only one that writes or checkpoints."""
    with contextlib.closing(format.read_only(path)) as db:
        db.execute("PRAGMA synchronous = OFF")  # the copy is only passed on, and a sync would hold up others
        db.execute("VACUUM INTO ?", (str(copy),))


def copy_in(received: Path, checked: Path) -> None:
    """Make a workspace of a copy that came from elsewhere.

    Only its rows are taken. Its own triggers would run in the daemon, and its bytecode in an isolate.
    """
    try:
        with contextlib.closing(format.connect(received)) as db:
            if db.execute("PRAGMA integrity_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it fails SQLite's integrity check")
            theirs = set(db.execute(_TABLES))
        with contextlib.closing(format.connect(checked)) as db:
            ours = db.execute(_TABLES).fetchall()
            if not theirs.issuperset(ours):
                raise sqlite3.DatabaseError("it lacks some tables")
            # The file is scratch until it is installed, so a log would only double the writing.
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            db.execute("ATTACH ? AS received", (str(received),))
            db.execute("BEGIN")
            for (table,) in ours:
                names = db.execute("SELECT name FROM pragma_table_info(?, 'main')", (table,))
                columns = ", ".join(name for (name,) in names if (table, name) != ("cells", "compiled"))
                db.execute(f"DELETE FROM main.{table}")
                db.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM received.{table}")
            if not branches.are_sound(db):
                raise sqlite3.DatabaseError("its sessions refer to history that it lacks")
            if not parked.are_sound(db):
                raise sqlite3.DatabaseError("a waiting cell does not fit its session")
            waits.mark_as_imported(db)
            db.execute("COMMIT")
            db.execute("PRAGMA main.journal_mode = WAL").fetchall()
    except (sqlite3.DatabaseError, ComputerdError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise
        raise ComputerdError("invalid", f"this is no export that can be imported: {error}") from None


_TABLES = "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND rootpage"
