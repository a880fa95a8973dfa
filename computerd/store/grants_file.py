"""The state folder's own SQLite file: what each workspace was granted, and the tokens' hashes.

It is apart from the workspaces' files, so no export holds it and no import changes it.
"""

import asyncio
import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from computerd.errors import ComputerdError
from computerd.store import format
from computerd.store.failures import explained

APPLICATION_ID = 0x636D7067  # "cmpg"
# MIGRATIONS[n] turns format n + 1 into format n + 2, under the rules of a workspace's file.
MIGRATIONS: list[format.Migration] = []
SCHEMA = """
    CREATE TABLE grants (
        workspace TEXT PRIMARY KEY,
        egress TEXT NOT NULL,  -- JSON: [origin]
        container INTEGER NOT NULL,
        headers TEXT NOT NULL,  -- JSON: {origin: {name: value}}
        limits TEXT NOT NULL  -- JSON: {name: value}
    );
    CREATE TABLE tokens (
        digest BLOB PRIMARY KEY,  -- SHA-256 of the token's text
        workspace TEXT,  -- NULL for an administrator's
        label TEXT NOT NULL,
        read_only INTEGER NOT NULL,
        may_approve INTEGER NOT NULL,
        created_at REAL NOT NULL,
        expires_at REAL  -- NULL for never
    );
"""
# No write-ahead log, since a secret that was taken away would linger in it.
PRAGMAS = "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF;"
ID_BYTES = 6
Statement = tuple[str, tuple[Any, ...]]
Ending = Literal["revoked", "expired", "deleted"]


@dataclass(frozen=True, slots=True)
class Granted:
    """What one workspace was given, besides what the configuration gives it."""

    egress: tuple[str, ...] = ()
    container: bool = False
    headers: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)  # by origin
    limits: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Token:
    """What a token opens. Its text is not kept."""

    digest: bytes = field(repr=False)
    workspace: str | None  # None for an administrator's
    label: str
    read_only: bool
    may_approve: bool
    created_at: float
    expires_at: float | None

    @property
    def id(self) -> str:
        return id_of(self.digest)


def id_of(digest: bytes) -> str:
    return digest[:ID_BYTES].hex()


def version() -> int:
    return len(MIGRATIONS) + 1


class GrantStore(Protocol):
    """Where grants and tokens are stored. When a change returns, it is durable and the listeners know."""

    is_shared: bool  # other daemons change it too
    # The listeners. They are told of every change since `read`, whichever daemon made it
    on_granted: Callable[[str, Granted], None]
    on_tokens: Callable[[Sequence[Token], Mapping[str, Ending]], None]  # the new, and the ended by id

    def read(self) -> tuple[dict[str, Granted], list[Token]]:
        """All grants and tokens, for the daemon's start. It blocks."""

    def refresh(self, *, paced: bool = False) -> "asyncio.Future[None] | None":
        """Completes once the listeners know every change made before this call. None if they always do.

        The futures end in the order of the calls. A `paced` one may wait for others, to share their cost.
        """

    async def set_granted(self, workspace: str, granted: Granted) -> None: ...

    async def change_tokens(self, added: Sequence[Token], removed: Sequence[Token], why: Ending) -> None: ...


class GrantsFile:
    """One machine's GrantStore. The first change creates the file."""

    is_shared = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self.on_granted: Callable[[str, Granted], None] = lambda *_: None
        self.on_tokens: Callable[[Sequence[Token], Mapping[str, Ending]], None] = lambda *_: None
        self._writer = ThreadPoolExecutor(1)  # its own, so that long exports cannot hold up a revocation

    def read(self) -> tuple[dict[str, Granted], list[Token]]:
        """For the daemon's start. A file that is not ours to use is left untouched."""
        if not self._path.exists():
            return {}, []
        with self._connected() as db:
            self._bring_up_to_date(db)
            self._path.chmod(0o600)  # a copy from a backup may have lost its mode
            granted = {
                name: Granted(tuple(json.loads(egress)), bool(container), *map(json.loads, mappings))
                for name, egress, container, *mappings in db.execute("SELECT * FROM grants")
            }
            rows = db.execute("SELECT * FROM tokens ORDER BY rowid")
            return granted, [
                Token(digest, workspace, label, bool(read_only), bool(may_approve), *times)
                for digest, workspace, label, read_only, may_approve, *times in rows
            ]

    def refresh(self, *, paced: bool = False) -> None:
        return None

    async def set_granted(self, workspace: str, granted: Granted) -> None:
        if granted == Granted():
            await self._write([("DELETE FROM grants WHERE workspace = ?", (workspace,))])
        else:
            egress, headers, limits = map(json.dumps, (granted.egress, granted.headers, granted.limits))
            row = workspace, egress, granted.container, headers, limits
            await self._write([("INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?)", row)])
        self.on_granted(workspace, granted)

    async def change_tokens(self, added: Sequence[Token], removed: Sequence[Token], why: Ending) -> None:
        await self._write(
            [
                *(("DELETE FROM tokens WHERE digest = ?", (each.digest,)) for each in removed),
                *(("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(each)) for each in added),
            ]
        )
        self.on_tokens(added, {each.id: why for each in removed})

    async def _write(self, statements: list[Statement]) -> None:
        await asyncio.get_running_loop().run_in_executor(self._writer, self._commit, statements)

    def _commit(self, statements: list[Statement]) -> None:
        with self._connected() as db:
            db.executescript(f"{PRAGMAS} BEGIN IMMEDIATE")
            for statement in statements:
                db.execute(*statement)
            try:
                db.execute("COMMIT")
            except sqlite3.Error as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                    raise
                message = f"{self._path} failed while saving ({error}): ask again once the disk works"
                raise ComputerdError("unknown", message) from None

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self._path.exists():
                self._create()
            with contextlib.closing(sqlite3.connect(self._path, isolation_level=None)) as db:
                yield db
        except (sqlite3.Error, OSError, ValueError) as error:
            code = "full" if getattr(explained(error), "code", "") == "full" else "storage"
            raise ComputerdError(code, f"cannot use {self._path}, which holds the grants: {error}") from None

    def _create(self) -> None:
        """The file appears whole, so an empty one is damage and never a daemon without grants."""
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            db.executescript(
                f"{SCHEMA} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version()}"
            )
            image = db.serialize()
        Path(f"{self._path}-journal").unlink(missing_ok=True)
        format.write_whole(self._path, image)

    def _bring_up_to_date(self, db: sqlite3.Connection) -> None:
        application, found = db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        if application == APPLICATION_ID and found > version():
            raise ValueError(f"it has format {found}, and this computerd reads up to {version()}: upgrade it")
        if application != APPLICATION_ID or found < 1 or not format.passes_check(db):
            raise ValueError("it is damaged. Restore it, or remove it to end every grant and token")
        db.executescript(PRAGMAS)
        format.migrate(db, MIGRATIONS, found)
