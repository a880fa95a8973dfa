"""The cluster's storage without its daemons: workspaces' databases, opened in the test's own process."""

import contextlib
import sqlite3

from computerd.cluster import compaction, recovery, schema
from computerd.cluster.archive import Archive
from computerd.cluster.bucket import Bucket
from computerd.cluster.postgres import Postgres
from computerd.cluster.replica import Replica
from computerd.config import Cluster
from computerd.ownership import Lease
from computerd.store import parked
from computerd.store.database import Database

NAME = "tested"
_CLAIM = """
    INSERT INTO workspaces (name) VALUES (%s) ON CONFLICT (name) DO UPDATE SET epoch = nextval('epochs')
    RETURNING id, epoch
"""


class Site:
    """One database and one bucket, with one workspace."""

    def __init__(self, settings, home):
        self.home = home
        self.postgres, self.bucket = Postgres(settings), Bucket(settings)
        self.lease = None  # the latest
        self._databases = []

    def sql(self, statement, parameters=None):
        return self.postgres.fetch_blocking(statement, parameters)

    def open(self, machine="a"):
        """As its new owner."""
        [(id, epoch)] = self.sql(_CLAIM, [NAME])
        self.lease = Lease(NAME, self.home / machine / "workspace.db", id, epoch)
        replica = Replica(self.postgres, self.bucket, None, self.lease)
        self._databases.append(Database(replica, None, parked.sweep, 1 << 40))
        return self._databases[-1]

    def archive(self):
        [(id,)] = self.sql("SELECT id FROM workspaces WHERE name = %s", [NAME])
        return Archive(self.postgres, self.bucket, id)

    def tidy(self):
        return compaction.tidy(self.archive(), self.home)

    def recovered(self):
        """The file, from PostgreSQL and the bucket alone."""
        archive, path = self.archive(), self.home / "recovered"
        recovery.recover(archive, archive.head(), path)
        return path

    def recovered_notes(self):
        with contextlib.closing(sqlite3.connect(self.recovered())) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return notes(db)

    def objects(self):
        return {each.name: each for each in (self.home / "bucket").rglob("*") if each.is_file()}

    async def close(self):
        for each in self._databases:
            await each.close()
        self.postgres.close()


@contextlib.asynccontextmanager
async def new_site(database_url, home, **storage):
    storage = storage or {"storage": (home / "bucket").as_uri()}
    settings = Cluster(database=database_url, advertise="http://127.0.0.1:1", **storage)
    site = Site(settings, home)
    try:
        await schema.prepare(site.postgres, settings)
        yield site
    finally:
        await site.close()


def write(database, key, value, **how):
    """Set a note, in a table of the tests' own. None removes it."""

    def work(db):
        db.execute("CREATE TABLE IF NOT EXISTS notes (key PRIMARY KEY, value)")
        db.execute("DELETE FROM notes WHERE key = ?", [key])
        if value is not None:
            db.execute("INSERT INTO notes VALUES (?, ?)", [key, value])

    return database.run(work, writes=True, **how)


def notes(db):
    if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'notes'").fetchall():
        return {}
    return dict(db.execute("SELECT key, value FROM notes"))
