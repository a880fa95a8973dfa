"""Finishing deletions: any daemon removes the objects of a workspace that has a row in `deleted`.

The row goes last, so a crash only delays this. It is done twice, in case an upload was on its way.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from computerd.blocking import on_thread
from computerd.cluster.postgres import Postgres

AT_ONCE = 50
SECOND_PASS = "interval '10 min'"
_thread = ThreadPoolExecutor(1, "deletions")  # its own, since the bucket may keep it waiting

# Taking them puts them off, which keeps other daemons away and has them tried again after a failure.
_TAKE = """
    UPDATE deleted SET due_at = now() + interval '10 s' WHERE id IN (
        SELECT id FROM deleted WHERE due_at <= now() ORDER BY due_at LIMIT %s FOR UPDATE SKIP LOCKED
    ) RETURNING id
"""
_DONE = f"""
    WITH finished AS (DELETE FROM deleted WHERE id = ANY(%(ids)s) AND deleted_at + {SECOND_PASS} <= now())
    UPDATE deleted SET due_at = deleted_at + {SECOND_PASS}
    WHERE id = ANY(%(ids)s) AND deleted_at + {SECOND_PASS} > now()
"""
_ORPHANS = """
    WITH orphans AS (
        DELETE FROM workspaces WHERE position = 0 AND epoch IN (
            SELECT epoch FROM workspaces WHERE position = 0 AND owner NOT IN (SELECT id FROM daemons)
        ) RETURNING id
    )
    INSERT INTO deleted (id) SELECT id FROM orphans
"""


async def remove_objects(postgres: Postgres, delete_folder: Callable[[str], object]) -> None:
    while ids := [id for (id,) in await postgres.fetch(_TAKE, [AT_ONCE])]:
        for id in ids:
            await on_thread(_thread, delete_folder, f"workspaces/{id}")
        await postgres.fetch(_DONE, {"ids": ids})


async def remove_orphans(postgres: Postgres) -> None:
    """The rows of names that a dead daemon owned, and at which no workspace came to exist."""
    await postgres.fetch(_ORPHANS)
