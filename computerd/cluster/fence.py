"""Asking PostgreSQL whether leases still hold. Those who ask at the same time share one query."""

import asyncio

from computerd.cluster.postgres import Postgres
from computerd.ownership import Lease, NotHere
from computerd.tasks import Tasks

_EPOCHS = "SELECT name, epoch FROM workspaces WHERE name = ANY(string_to_array(%s, chr(10)))"


class Fence:
    def __init__(self, postgres: Postgres) -> None:
        self._postgres = postgres
        self._waiting: list[tuple[Lease, asyncio.Future[None]]] = []
        self._is_asking = False
        self._tasks = Tasks()

    async def confirm(self, lease: Lease) -> None:
        """A query that is already under way proves nothing, so this waits for the next."""
        confirmed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((lease, confirmed))
        if not self._is_asking:
            self._is_asking = True
            self._tasks.spawn(self._ask())
        await confirmed

    async def _ask(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, []
                try:
                    await self._check({lease for lease, _ in batch})
                except Exception as error:
                    batch, self._waiting = batch + self._waiting, []  # or they would wait twice as long
                    for _, confirmed in batch:
                        if not confirmed.done():
                            confirmed.set_exception(error)
                for lease, confirmed in batch:
                    if confirmed.done():
                        continue
                    if lease.is_held:
                        confirmed.set_result(None)
                    else:
                        confirmed.set_exception(NotHere(lease.name))
        finally:
            self._is_asking = False

    async def _check(self, leases: set[Lease]) -> None:
        """A deletion changes the id, so the row is found by its name, which has no line break."""
        rows = await self._postgres.fetch(_EPOCHS, ["\n".join(lease.name for lease in leases)])
        epochs: dict[str, int] = dict(rows)
        for lease in leases:
            if epochs.get(lease.name) != lease.epoch:
                lease.lose()
