"""A cluster as PostgreSQL sees it, for an operator. It needs no daemon, and changes nothing."""

from typing import Any

from computerd.cluster import schema
from computerd.cluster.leases import BEFORE_ALL_NAMES
from computerd.cluster.postgres import Postgres
from computerd.errors import ComputerdError

SECONDS = 30
Facts = dict[str, Any]
_DAEMONS = """
    SELECT advertise, id,
        CASE WHEN expires_at < now() THEN 'silent' WHEN is_stopping THEN 'stopping' ELSE 'serving' END
            AS state,
        coalesce(owned, 0) AS workspaces
    FROM daemons LEFT JOIN (SELECT owner, count(*) AS owned FROM workspaces GROUP BY owner) AS counted
        ON owner = id
    ORDER BY advertise
"""
_TOTALS = """
    SELECT storage, version,
        (SELECT count(*) FROM workspaces WHERE position > 0 AND name > %(first)s) AS workspaces,
        (SELECT coalesce(sum(bytes), 0) FROM workspaces) AS workspace_bytes,
        (SELECT coalesce(sum(position - copy_position), 0) FROM workspaces) AS uncompacted_commits,
        (SELECT coalesce(sum(bytes), 0) FROM images) AS image_bytes,
        pg_database_size(current_database()) AS database_bytes,
        current_setting('synchronous_standby_names') AS synchronous_standbys
    FROM cluster
"""
_WORKSPACES = """
    SELECT name, advertise AS owner, epoch, bytes, position - copy_position AS uncompacted_commits
    FROM workspaces LEFT JOIN daemons ON daemons.id = owner
    WHERE position > 0 AND name > %(first)s AND (%(names)s::text[] = '{}' OR name = ANY(%(names)s))
    ORDER BY name
"""


def status(postgres: Postgres) -> Facts:
    _require_tables(postgres)
    [totals] = _rows(postgres, _TOTALS)
    return totals | {"daemons": _rows(postgres, _DAEMONS)}


def workspaces(postgres: Postgres, names: list[str]) -> list[Facts]:
    """Those that are named, or all. One that is not in use has no owner."""
    _require_tables(postgres)
    rows = _rows(postgres, _WORKSPACES, names=names)
    if missing := set(names).difference(each["name"] for each in rows):
        raise ComputerdError("notFound", f"there is no workspace {min(missing)!r}")
    return rows


def _require_tables(postgres: Postgres) -> None:
    if postgres.fetch_blocking("SELECT to_regclass('computerd.cluster') IS NULL")[0][0]:
        raise ComputerdError("notFound", "this database holds no cluster yet: the first daemon makes one")
    schema.require_known(postgres.fetch_blocking("SELECT version FROM cluster")[0][0])


def _rows(postgres: Postgres, query: str, **parameters: object) -> list[Facts]:
    statement, values = (
        f"SELECT to_json(found) FROM ({query}) AS found",
        parameters | {"first": BEFORE_ALL_NAMES},
    )
    return [row for (row,) in postgres.fetch_blocking(statement, values, seconds=SECONDS)]
