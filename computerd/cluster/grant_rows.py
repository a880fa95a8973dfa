"""Grants and tokens as rows of PostgreSQL. A change is one statement, so no lock waits for a daemon."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import msgspec

from computerd.cluster.postgres import Postgres, Row
from computerd.store.grants_file import Ending, Granted, Token, id_of

KEPT_VERSIONS = 10_000  # a daemon that is further behind reads everything again
READ_SECONDS = 20

_CHANGES = """
    SELECT version, forgotten,
        ARRAY(SELECT ROW(workspace, granted) FROM grants WHERE version > %(seen)s),
        ARRAY(SELECT ROW(ending, digest, workspace, label, read_only, may_approve, created_at, expires_at)
            FROM tokens WHERE version > %(seen)s ORDER BY version, created_at)
    FROM access
"""
# The workspace's row stays locked until the commit. So a takeover comes first and stops the change, or it
# comes afterwards and the new owner reads it.
_NEXT_VERSION = """
    WITH next AS (
        UPDATE access SET version = version + 1, forgotten = greatest(forgotten, version - %(kept)s)
        WHERE %(workspace)s::text IS NULL
            OR EXISTS (SELECT FROM workspaces WHERE name = %(workspace)s AND epoch = %(epoch)s FOR SHARE)
        RETURNING version, forgotten
    ), forgotten_grants AS (
        DELETE FROM grants WHERE granted IS NULL AND version <= (SELECT forgotten FROM next)
            AND workspace IS DISTINCT FROM %(workspace)s
    ), forgotten_tokens AS (
        DELETE FROM tokens WHERE ending IS NOT NULL AND version <= (SELECT forgotten FROM next)
    )
"""
# A write that was given up for lost may still arrive. It must not undo a later one.
_SET_GRANTED = f"""{_NEXT_VERSION}
    INSERT INTO grants SELECT %(workspace)s, %(granted)s, version FROM next
    ON CONFLICT (workspace) DO UPDATE SET granted = excluded.granted, version = excluded.version
        WHERE grants.version <= %(seen)s
    RETURNING version
"""
_CHANGE_TOKENS = f"""{_NEXT_VERSION}, ended AS (
        UPDATE tokens SET ending = %(why)s, version = next.version FROM next
        WHERE digest = ANY(%(removed)s::bytea[]) AND ending IS NULL
    ), added AS (
        INSERT INTO tokens
        SELECT digest, workspace, label, read_only, may_approve, created_at, expires_at, NULL, next.version
        FROM next, json_populate_recordset(NULL::tokens, %(added)s::json)
        ON CONFLICT DO NOTHING
    )
    SELECT version FROM next
"""


class Owned(NamedTuple):
    """A change is made only while this workspace has this epoch. Without a workspace, it always is."""

    workspace: str | None = None
    epoch: int = 0


class Changes(NamedTuple):
    version: int
    is_everything: bool  # whatever is not here has ended
    granted: dict[str, Granted]
    added: list[Token]
    ended: dict[str, Ending]


async def version(postgres: Postgres) -> int:
    return int((await postgres.fetch("SELECT version FROM access"))[0][0])


def everything(postgres: Postgres) -> Changes:
    """It blocks."""
    [(latest, _, grants, tokens)] = postgres.fetch_blocking(_CHANGES, {"seen": 0}, seconds=READ_SECONDS)
    return _changes(0, latest, grants, tokens)


async def changes_since(postgres: Postgres, seen: int) -> Changes:
    """From 0, or from a version that is forgotten or never was, it gives everything."""
    [(latest, forgotten, grants, tokens)] = await postgres.fetch(
        _CHANGES, {"seen": seen}, seconds=READ_SECONDS
    )
    if seen and not forgotten <= seen <= latest:
        return await changes_since(postgres, 0)
    return _changes(seen, latest, grants, tokens)


def _changes(seen: int, latest: int, grants: list[Row], tokens: list[Row]) -> Changes:
    return Changes(
        latest,
        not seen,
        {name: msgspec.json.decode(granted or "{}", type=Granted) for name, granted in grants},
        [Token(*row) for ending, *row in tokens if not ending],
        {id_of(digest): ending for ending, digest, *_ in tokens if ending},
    )


def encoded(granted: Granted) -> str | None:
    return None if granted == Granted() else msgspec.json.encode(granted).decode()


async def set_granted(postgres: Postgres, owned: Owned, granted: Granted, seen: int) -> bool:
    """False if the workspace has another epoch, or if its grants have changed since the version `seen`."""
    return await _write(postgres, _SET_GRANTED, owned, granted=encoded(granted), seen=seen)


async def change_tokens(
    postgres: Postgres, owned: Owned, added: Sequence[Token], removed: Sequence[Token], why: Ending
) -> bool:
    """False if the workspace has another epoch. A token that has a row already is not added again."""
    rows = msgspec.json.encode([asdict(each) | {"digest": f"\\x{each.digest.hex()}"} for each in added])
    digests = [each.digest for each in removed]
    return await _write(postgres, _CHANGE_TOKENS, owned, added=rows.decode(), removed=digests, why=why)


async def _write(postgres: Postgres, statement: str, owned: Owned, **parameters: Any) -> bool:
    parameters |= owned._asdict() | {"kept": KEPT_VERSIONS}
    return bool(await postgres.fetch(statement, parameters, writes=True))
