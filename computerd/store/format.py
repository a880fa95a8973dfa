"""The format of a workspace's file: creating one, recognising one, and bringing an old one up to date."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path

from computerd.errors import ComputerdError
from computerd.store import to_format_2, to_format_3, to_format_4

APPLICATION_ID = 0x636D7064  # "cmpd"
Migration = Callable[[sqlite3.Connection], None]
# MIGRATIONS[n] turns format n + 1 into format n + 2. Never edit one that has been released.
# They all run in one transaction, so none may commit, as `executescript` does.
MIGRATIONS: list[Migration] = [
    to_format_2.migrate,
    to_format_3.migrate,
    to_format_4.migrate,
]
PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA secure_delete = FAST;
    PRAGMA temp_store = MEMORY;
    PRAGMA trusted_schema = OFF;
    PRAGMA journal_size_limit = 8388608;
"""
_DURABLE = "PRAGMA synchronous = FULL;"
# A checkpoint lets the log start over, so none may happen before the log's commits have been shipped.
_CACHED = "PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 0;"
PAGE_BYTES = 4096
OLDEST_SQLITE = 3, 35
SCRATCH_SUFFIX = ".part"
_SCHEMAS = [(Path(__file__).parent / name).read_text() for name in ("schema.sql", "files/schema.sql")]
MAX_CHECKED_BYTES = 8 << 20  # a larger file takes too long to check whenever it is opened
_WAL_VERSIONS = slice(18, 20)  # in the file's header


def version() -> int:
    return len(MIGRATIONS) + 1


def require_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        found, needed = sqlite3.sqlite_version, ".".join(map(str, OLDEST_SQLITE))
        message = f"this Python has SQLite {found}, and computerd needs {needed} or later: use a newer Python"
        raise ComputerdError("storage", f"{message}, or update the system's SQLite")
    if not hasattr(sqlite3.Connection, "serialize"):
        message = f"this Python's SQLite ({sqlite3.sqlite_version}) was built without sqlite3_serialize"
        raise ComputerdError("storage", f"{message}, which computerd needs: use a newer Python")


def connect(path: Path, *, is_cache: bool = False) -> sqlite3.Connection:
    """Open the file, creating it if need be. One that is not ours to use is left untouched."""
    if not path.exists():
        _create(path)
    size = path.stat().st_size
    if size < PAGE_BYTES:  # SQLite would take it for a new database, and delete its log
        raise _not_ours()
    db = sqlite3.connect(path, isolation_level=None, cached_statements=256, check_same_thread=False)
    try:
        found = _stored_version(db)
        if size <= MAX_CHECKED_BYTES and not passes_check(db):
            raise ComputerdError("storage", "the workspace's file is damaged: it fails SQLite's check")
        db.executescript(PRAGMAS + (_CACHED if is_cache else _DURABLE))
        migrate(db, MIGRATIONS, found)
    except BaseException:
        close_untouched(db, path)
        raise
    return db


def migrate(db: sqlite3.Connection, migrations: list[Migration], found: int) -> None:
    """Bring a file of the format `found` up to date, in one transaction."""
    if missing := migrations[found - 1 :]:
        db.execute("BEGIN IMMEDIATE")
        for migration in missing:
            migration(db)
        db.execute(f"PRAGMA user_version = {len(migrations) + 1}")
        db.execute("COMMIT")


def close_untouched(db: sqlite3.Connection, path: Path) -> None:
    """Close without changing the file, so that a damaged one stays as it was found.

    The last connection to close would fold the log into the file. So a read-only one is made the last.
    """
    with contextlib.ExitStack() as last:
        with contextlib.suppress(sqlite3.Error, OSError):
            if Path(f"{path}-wal").stat().st_size:
                last.enter_context(contextlib.closing(read_only(path))).execute("PRAGMA user_version")
        db.close()


def read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def passes_check(db: sqlite3.Connection) -> bool:
    return db.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _not_ours() -> ComputerdError:
    return ComputerdError("storage", "the file is damaged, or is not a computerd workspace")


def _stored_version(db: sqlite3.Connection) -> int:
    application, found = db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    if application != APPLICATION_ID or found < 1:
        raise _not_ours()
    if found > version():
        message = f"the workspace has format {found}, and this computerd reads up to {version()}: upgrade it"
        raise ComputerdError("storage", message)
    return int(found)


def blank() -> sqlite3.Connection:
    """A new workspace, in memory."""
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    db.executescript(
        f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL;" + "".join(_SCHEMAS)
    )
    db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version()}")
    return db


def blank_file() -> bytes:
    with contextlib.closing(blank()) as db:
        return in_wal_mode(db.serialize())


def in_wal_mode(start_of_file: bytes) -> bytes:
    """Set WAL mode in the header. SQLite's own switch would cost three syncs, and would bypass the log."""
    return start_of_file[: _WAL_VERSIONS.start] + b"\2\2" + start_of_file[_WAL_VERSIONS.stop :]


def _create(path: Path) -> None:
    """A workspace's file appears whole, so an empty one is damage and never a new workspace."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=SCRATCH_SUFFIX) as scratch:
        scratch.write(blank_file())
        scratch.flush()
        install(Path(scratch.name), path)


def install(finished: Path, path: Path) -> None:
    """Give a finished file its name, durably. Raises FileExistsError if that is taken."""
    sync(finished)
    if not path.exists():
        remove(path)  # a log that outlived its file must not be applied to this one
    os.link(finished, path)
    sync(path.parent)


def write_whole(path: Path, content: bytes) -> None:
    """Replace a small private file, durably. After a crash it has either the old content or the new."""
    scratch = path.with_suffix(SCRATCH_SUFFIX)
    scratch.unlink(missing_ok=True)
    scratch.touch(0o600)
    scratch.write_bytes(content)
    sync(scratch)
    scratch.rename(path)
    sync(path.parent)


def remove(path: Path) -> None:
    for suffix in "", "-wal", "-shm":
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
