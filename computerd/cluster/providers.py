"""The record of which clients provide modules to a workspace. Only its owner writes it."""

import json
from typing import NamedTuple

from computerd.cluster.postgres import Postgres
from computerd.ownership import Daemon, Lease

_IF_OWNED = "WITH owned AS (SELECT name FROM workspaces WHERE name = %s AND epoch = %s FOR SHARE) "
_WRITE = """
    INSERT INTO providers SELECT name, %s FROM owned
    ON CONFLICT (workspace) DO UPDATE SET modules = excluded.modules
"""
_ERASE = "DELETE FROM providers USING owned WHERE workspace = name"


class Provider(NamedTuple):
    advertise: str  # of the daemon that the client is connected to
    client: str


class ProviderRows:
    def __init__(self, postgres: Postgres) -> None:
        self._postgres = postgres

    async def read(self, workspace: str) -> dict[str, Provider]:
        rows = await self._postgres.fetch("SELECT modules FROM providers WHERE workspace = %s", [workspace])
        return {module: Provider(*by) for (text,) in rows for module, by in json.loads(text).items()}

    async def write(self, lease: Lease, providers: dict[str, Provider]) -> None:
        """It changes nothing if the lease has been lost."""
        statement, more = (_WRITE, [json.dumps(providers)]) if providers else (_ERASE, [])
        await self._postgres.fetch(_IF_OWNED + statement, [lease.name, lease.epoch, *more], writes=True)

    async def daemons(self) -> list[Daemon]:
        """With those that have joined since the last heartbeat."""
        return [Daemon(*row) for row in await self._postgres.fetch("SELECT id, advertise FROM daemons")]
