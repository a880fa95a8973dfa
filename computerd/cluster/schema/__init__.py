"""The cluster's tables: creating them, recognising them, and bringing old ones up to date.

The SQL files in the folder `N` turn version N - 1 into version N. Never edit one that has been released.
"""

import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from computerd.cluster.postgres import Connection, Postgres
from computerd.config import Cluster, ConfigError

VERSION = 1
LOCK = 0x636D7064  # "cmpd". Daemons that start at once take turns
MIGRATION_SECONDS = 60
SEED_BYTES = 32


@dataclass(frozen=True)
class Identity:
    """What all daemons of one cluster share."""

    id: str
    secret: str = field(repr=False)
    address_seed: bytes = field(repr=False)


async def prepare(postgres: Postgres, settings: Cluster) -> Identity:
    """Raises ConfigError if the database belongs to another bucket or a newer computerd."""
    storage = settings.storage.rstrip("/")
    return await postgres.transaction(lambda db: _prepare(db, storage), seconds=MIGRATION_SECONDS)


def require_known(version: int) -> None:
    if version > VERSION:
        found = f"the cluster's tables have version {version}"
        raise ConfigError(f"cluster.database: {found}, and this computerd reads up to {VERSION}: upgrade it")


def _prepare(db: Connection, storage: str) -> Identity:
    db.execute("SELECT pg_advisory_xact_lock(%s)", [LOCK])
    tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'computerd'").fetchall()
    if ("cluster",) not in tables:
        _create(db, storage)
    [(version,)] = db.execute("SELECT version FROM cluster").fetchall()
    require_known(version)
    if version < VERSION:
        _migrate(db, version)
        db.execute("UPDATE cluster SET version = %s", [VERSION])
    [(its_storage, *identity)] = db.execute(
        "SELECT storage, id, secret, address_seed FROM cluster"
    ).fetchall()
    if its_storage != storage:
        raise ConfigError(
            f"cluster.storage: this cluster keeps its objects in {its_storage}, not in {storage}"
        )
    return Identity(*identity)


def _create(db: Connection, storage: str) -> None:
    # An administrator may have made the schema, for a user who has no right to.
    if not db.execute("SELECT FROM pg_namespace WHERE nspname = 'computerd'").rowcount:
        db.execute("CREATE SCHEMA computerd")
    _migrate(db, 0)
    db.execute(
        "INSERT INTO cluster (version, id, storage, secret, address_seed) VALUES (%s, %s, %s, %s, %s)",
        [VERSION, secrets.token_hex(16), storage, secrets.token_urlsafe(32), os.urandom(SEED_BYTES)],
    )


def _migrate(db: Connection, found: int) -> None:
    for version in range(found + 1, VERSION + 1):
        for file in sorted((Path(__file__).parent / str(version)).glob("*.sql")):
            db.execute(file.read_bytes())
