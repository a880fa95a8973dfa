"""Provided modules follow their workspace.

Its owner notes in PostgreSQL which client provides what. Before the next owner starts any call, it asks
those clients' daemons to provide the modules again.
"""

import asyncio
import contextlib
import time
import weakref
from collections import defaultdict
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from computerd import rpc
from computerd.cluster.providers import Provider, ProviderRows
from computerd.errors import ComputerdError
from computerd.ownership import Daemon, Lease
from computerd.server.forwarding.credentials import Identity
from computerd.server.forwarding.neighbours import Neighbours
from computerd.session.workspaces import Workspaces
from computerd.tasks import Tasks

if TYPE_CHECKING:
    from computerd.server.forwarding.router import Router

RETRY_SECONDS = 0.25
RETURN_SECONDS = 2  # for a daemon that has woken to join again
ABSENCE_SECONDS = 600  # for which a provider's daemon may be frozen or cut off


class _Roll:
    """Who provides what to a workspace, for the length of one lease."""

    def __init__(self) -> None:
        self.providers: dict[str, Provider] = {}  # by module
        self.missing: set[str] = set()  # the modules that their clients have yet to provide again
        self.gathering: asyncio.Task[None] | None = None  # the first request for those. Calls wait for it
        self.searching: asyncio.Task[None] | None = None  # later requests, which calls do not wait for
        self.saving = asyncio.Lock()
        self.saved: dict[str, Provider] | None = {}  # what PostgreSQL has, or None if in doubt

    def awaits(self, module: str, client: Identity) -> bool:
        return module in self.missing and self.providers[module].client == client.id


class Providers:
    def __init__(self, workspaces: Workspaces, rows: ProviderRows, neighbours: Neighbours) -> None:
        self._workspaces = workspaces
        self._rows = rows
        self._neighbours = neighbours
        self._rolls: weakref.WeakKeyDictionary[Lease, _Roll] = weakref.WeakKeyDictionary()
        self.tasks = Tasks()

    def allows(self, lease: Lease, router: "Router", request: rpc.Request) -> bool:
        """Whether a call may start without waiting for `gathered`."""
        if not (roll := self._rolls.get(lease)):
            return False
        if _is_provide(request) and roll.awaits(request.params["name"], router.client):
            return True
        return not roll.gathering and not _has_returned(router, lease, roll)

    async def gathered(self, lease: Lease, router: "Router") -> None:
        """Waits until the workspace has its provided modules. Raises ComputerdError."""
        if not (roll := self._rolls.get(lease)):
            roll = self._rolls[lease] = _Roll()
            roll.gathering = self.tasks.spawn(self._take_over(lease, roll))
            roll.gathering.add_done_callback(lambda task: task.cancelled() or task.exception())
        if roll.gathering:
            await asyncio.shield(roll.gathering)
        until = time.monotonic() + RETURN_SECONDS
        while _has_returned(router, lease, roll):
            await self._ask_for_missing(lease, roll, await self._rows.daemons())
            if time.monotonic() > until:
                router.provides_to.add(lease.name)
            elif _has_returned(router, lease, roll):
                await asyncio.sleep(RETRY_SECONDS)

    def start(self, lease: Lease, router: "Router", request: rpc.Request) -> rpc.Results:
        """Start any call. One that changes the providers is answered once that has been noted."""
        results, roll = request.start(), self._rolls[lease]
        if _is_provide(request):
            module = request.params["name"]
            roll.providers[module] = Provider(router.client.advertise, router.client.id)
            roll.missing.discard(module)
            router.provides_to.add(lease.name)
            return rpc.to_its_end(self.tasks, self._note(lease, roll))
        if isinstance(results, asyncio.Future) and _is_delete(request):
            return rpc.to_its_end(self.tasks, self._note_deletion(results, lease, roll))
        return results

    def forget(self, router: "Router") -> None:
        """A connection has ended. If it was a link, its client may still be there."""
        for name in router.provides_to:
            lease = self._workspaces.ownership.held(name)
            if lease and not lease.is_leaving and (roll := self._rolls.get(lease)):
                roll.missing |= {each for each, by in roll.providers.items() if by.client == router.client.id}
                self._search(lease, roll)

    async def _note_deletion(self, deleting: Awaitable[object], lease: Lease, roll: _Roll) -> None:
        """A deletion ends the provided modules, even if it finds no workspace."""
        try:
            await deleting
        finally:
            left = self._workspaces.provided.get(lease.name, {})
            roll.providers = {module: by for module, by in roll.providers.items() if module in left}
            roll.missing.clear()
            await self._note(lease, roll)

    async def _note(self, lease: Lease, roll: _Roll) -> None:
        try:
            await self._save(lease, roll)
        except ComputerdError as error:
            raise ComputerdError("unknown", f"the request's outcome is unknown: {error.message}") from None

    async def _save(self, lease: Lease, roll: _Roll) -> None:
        async with roll.saving:
            if (providers := dict(roll.providers)) != roll.saved:
                roll.saved = None
                await self._rows.write(lease, providers)
                roll.saved = providers

    async def _take_over(self, lease: Lease, roll: _Roll) -> None:
        self._workspaces.provided.pop(lease.name, None)  # from an earlier lease
        try:
            roll.providers = await self._rows.read(lease.name)
            roll.saved, roll.missing = dict(roll.providers), set(roll.providers)
            if roll.missing:
                await self._ask_for_missing(lease, roll, await self._rows.daemons())
                self._search(lease, roll)
        except BaseException:
            del self._rolls[lease]
            raise
        finally:
            roll.gathering = None

    def _search(self, lease: Lease, roll: _Roll) -> None:
        if not roll.searching:
            roll.searching = self.tasks.spawn(self._keep_asking(lease, roll))

    async def _keep_asking(self, lease: Lease, roll: _Roll) -> None:
        until = time.monotonic() + ABSENCE_SECONDS
        while roll.missing and lease.is_held and time.monotonic() < until:
            await self._ask_for_missing(lease, roll, self._workspaces.ownership.daemons())
            await asyncio.sleep(RETRY_SECONDS if roll.missing else 0)
        roll.searching = None
        if lease.is_held:
            while roll.missing:
                del roll.providers[roll.missing.pop()]
            with contextlib.suppress(ComputerdError):  # then the next owner asks once more
                await self._save(lease, roll)

    async def _ask_for_missing(self, lease: Lease, roll: _Roll, daemons: list[Daemon]) -> None:
        """A daemon that lost its lease joins again under another id, but keeps its address and clients."""

        async def ask(daemon: Daemon, provider: Provider, modules: list[str]) -> None:
            with contextlib.suppress(ComputerdError):
                for module in await self._neighbours.provide_again(
                    daemon, lease.name, provider.client, modules
                ):
                    if module in roll.missing and roll.providers[module] == provider:
                        roll.missing.remove(module)
                        del roll.providers[module]

        wanted = defaultdict(list)
        for module in roll.missing:
            wanted[roll.providers[module]].append(module)
        await asyncio.gather(
            *(
                ask(daemon, provider, modules)
                for provider, modules in wanted.items()
                for daemon in daemons
                if daemon.advertise == provider.advertise
            )
        )


def _has_returned(router: "Router", lease: Lease, roll: _Roll) -> bool:
    """A client whose link was lost is back on another, and its modules are not yet."""
    is_new = lease.name not in router.provides_to
    return is_new and any(roll.awaits(each, router.client) for each in roll.missing)


def _is_delete(request: rpc.Request) -> bool:
    return request.method == "delete" and request.server.interface == "computer.Workspace"


def _is_provide(request: rpc.Request) -> bool:
    return request.method == "provide" and "name" in request.params
