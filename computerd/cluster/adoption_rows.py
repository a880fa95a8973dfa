"""What an adoption does in PostgreSQL. All of it blocks.

A file is stored and checked under a name that no client can give. One transaction then gives it its name,
its grants and its tokens, and records that. So a workspace is never seen without its limits, or half there.
"""

from collections.abc import Sequence
from dataclasses import astuple

from computerd.cluster import grant_rows
from computerd.cluster.postgres import Connection, Postgres
from computerd.errors import ComputerdError
from computerd.store.grants_file import Granted, Token

PUBLISH_SECONDS = 60
# A row without commits only says that a daemon has been asked about the name.
_TAKEN = """
    SELECT name FROM unnest(%s::text[]) AS wanted (name)
    WHERE EXISTS (SELECT FROM workspaces WHERE name = wanted.name AND position > 0)
        OR name IN (SELECT workspace FROM grants WHERE granted IS NOT NULL)
        OR name IN (
            SELECT workspace FROM tokens
            WHERE ending IS NULL AND coalesce(expires_at > extract(epoch FROM now()), true)
        )
"""
_DISCARD = (
    "WITH gone AS (DELETE FROM workspaces WHERE {} RETURNING id) INSERT INTO deleted SELECT id FROM gone"
)


class Taken(ComputerdError):
    def __init__(self, names: Sequence[str]) -> None:
        shown = ", ".join(map(repr, names[:10])) + (f" and {len(names) - 10} more" if names[10:] else "")
        advice = "Use --rename OLD NEW or --skip NAME, or delete it in the cluster"
        super().__init__(
            "exists", f"the cluster already has a workspace, grants or tokens named {shown}. {advice}"
        )


def done(postgres: Postgres, adoption: str) -> set[str]:
    return {
        name
        for (name,) in postgres.fetch_blocking("SELECT name FROM adopted WHERE adoption = %s", [adoption])
    }


def require_free(postgres: Postgres, names: list[str]) -> None:
    if rows := postgres.fetch_blocking(_TAKEN, [names], seconds=PUBLISH_SECONDS):
        raise Taken([name for (name,) in rows])


def discard_staged(postgres: Postgres, adoption: str) -> None:
    postgres.fetch_blocking(_DISCARD.format("name = %s"), [_staged_name(adoption)])


def stage(postgres: Postgres, adoption: str) -> tuple[str, int]:
    """The id and the epoch under which to store a file."""
    statement = "INSERT INTO workspaces (name) VALUES (%s) RETURNING id, epoch"
    [(id, epoch)] = postgres.fetch_blocking(statement, [_staged_name(adoption)])
    return id, epoch


def publish(
    postgres: Postgres,
    adoption: str,
    old_name: str,
    name: str,
    staged_id: str | None,
    granted: Granted,
    tokens: Sequence[Token],
) -> None:
    """With the name '', only the tokens. Raises Taken."""

    def work(db: Connection) -> None:
        db.execute("INSERT INTO adopted VALUES (%s, %s)", [adoption, old_name])
        if name:
            _take_name(db, name, staged_id)
        if granted == Granted() and not tokens:
            return
        [(version,)] = db.execute("UPDATE access SET version = version + 1 RETURNING version").fetchall()
        if granted != Granted():
            db.execute("DELETE FROM grants WHERE workspace = %s", [name])
            db.execute("INSERT INTO grants VALUES (%s, %s, %s)", [name, grant_rows.encoded(granted), version])
        db.cursor().executemany(
            "INSERT INTO tokens VALUES (%s, %s, %s, %s, %s, %s, %s, NULL, %s) ON CONFLICT DO NOTHING",
            [(*astuple(each), version) for each in tokens],
        )

    postgres.transaction_blocking(work, seconds=PUBLISH_SECONDS)


def _take_name(db: Connection, name: str, staged_id: str | None) -> None:
    """A daemon that owns the empty name is deposed. Until the commit, no other can claim it."""
    db.execute(_DISCARD.format("name = %s AND position = 0"), [name])
    placed = "INSERT INTO workspaces (name) VALUES (%s) ON CONFLICT DO NOTHING"
    if not db.execute(placed, [name]).rowcount or db.execute(_TAKEN, [[name]]).rowcount:
        raise Taken([name])
    db.execute("DELETE FROM workspaces WHERE name = %s", [name])
    rename = "UPDATE workspaces SET name = %s WHERE id = %s AND position > 0"
    if staged_id and not db.execute(rename, [name, staged_id]).rowcount:
        raise ComputerdError("busy", "another adoption of a copy of this folder is under way")


def _staged_name(adoption: str) -> str:
    return f"\x01adopting {adoption}"
