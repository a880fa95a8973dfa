"""Which workspaces are open, and what each has been granted."""

import asyncio
import contextlib
import functools
import itertools
import resource
from collections import ChainMap, OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from computerd.calls.container.containers import Containers
from computerd.calls.grants import Grants
from computerd.config import Config, Limits
from computerd.errors import ComputerdError
from computerd.hosts.configured import ConfiguredModules
from computerd.hosts.module import HostModule
from computerd.ownership import Lease, NotHere, Ownership
from computerd.pool.pool import IsolatePool
from computerd.protocol.records import CellError
from computerd.session.attempt import Attempt
from computerd.session.clock import Clock
from computerd.session.granting import NOTHING, Granting
from computerd.session.tokens import Tokens
from computerd.session.workspace import Workspace
from computerd.store.folder import StateFolder, check_name
from computerd.store.grants_file import GrantStore
from computerd.store.replication import Replication
from computerd.tasks import Tasks

DRAIN_SECONDS = 60
STOPPED = CellError("cancelled", "The daemon stopped before the cell finished.")
WORKING_DESCRIPTORS = 12  # a workspace's file, its isolate, its checkpoint, and a fork under way
RESERVED_DESCRIPTORS = 64


class Workspaces:
    reload: Callable[[], Awaitable[None]]  # of the configuration. Whoever read it sets this

    def __init__(
        self,
        folder: StateFolder,
        config: Config,
        pool: IsolatePool,
        clock: Clock,
        modules: ConfiguredModules,
        ownership: Ownership,
        replica: Callable[[Lease], Replication | Path],
        grant_store: GrantStore,
    ) -> None:
        self.folder = folder
        self.ownership = ownership
        self._replica = replica
        self.config = config
        self.pool = pool
        self.modules = modules
        self.provided: dict[str, dict[str, HostModule]] = {}  # by workspace
        self.open: OrderedDict[str, Workspace] = OrderedDict()  # least recently used first
        self._stopped = False
        self.draining = False  # the daemon is stopping, and takes no new work
        self.clock = clock
        granted, tokens = grant_store.read()
        self.granting = Granting(grant_store, granted, config, self._apply_limits)
        self.tokens = Tokens(grant_store, tokens, clock)
        self.containers = Containers(
            folder.path / "checkouts", lambda: self.config, [folder.path, Path.home()]
        )
        self._tasks = Tasks()
        self.descriptor_budget = _descriptor_budget(config)
        self.max_open = max(self.descriptor_budget // WORKING_DESCRIPTORS, 1)
        pool.images.max_saving = min(pool.images.max_saving, self.max_open)
        self._places = asyncio.Semaphore(self.max_open)
        self._leaving: set[Workspace] = set()  # no longer open, but finishing the work that they accepted
        self._closing: dict[str, asyncio.Task[None]] = {}

    def get(self, name: str, caller: str = "", *, creating: bool = True) -> Workspace:
        """Give it work before the next `await`, or use `holding`: an idle one may be closed.

        `caller` is the execution whose host function asks. It keeps its workspace while that is deleted.
        Unless someone is `creating` it, a workspace that does not exist is empty, and gets no file.
        """
        if self._stopped:
            raise ComputerdError("busy", "the daemon is stopping")
        if caller and self._leaving and (found := self.running().get(caller)) and found[0].name == name:
            return found[0]
        workspace = self.open.get(name)
        if workspace is None:
            lease = self.lease(name)
            self.close_surplus(newcomers=1)
            admitted = self._tasks.spawn(self._take_place(self._closing.get(name)))
            workspace = self.open[name] = Workspace(
                lease, self._replica(lease), self.limits(name), self.pool, self.clock, admitted, self._on_idle
            )
            workspace.database.may_create = creating
        else:
            self.open.move_to_end(name)
            workspace.last_used = self.clock.steady()
            workspace.database.may_create |= creating
        return workspace

    def lease(self, name: str) -> Lease:
        """Raises ComputerdError for a bad name, or if the workspace is not here."""
        if lease := self.ownership.held(check_name(name, "workspace")):
            return lease
        raise NotHere(name)

    def is_in_use(self, name: str) -> bool:
        return name in self.open or name in self._closing

    def abandon(self, name: str) -> None:
        """Its lease is lost. What was built on its file is dropped, and the next request starts afresh."""
        for workspace in (*self._leaving, self.open.get(name)):
            if workspace and workspace.name == name:
                workspace.abandon()
        self.containers.forget(name)
        self.close(name)

    def forget_caches(self, name: str) -> None:
        self.pool.images.clear_workspace(name)
        self.containers.forget(name)

    def _on_idle(self) -> None:
        """Close the surplus in the loop's next turn, since whoever was just answered may bring more work."""
        if len(self.open) > self.max_open:
            asyncio.get_running_loop().call_soon(self.close_surplus)

    async def _take_place(self, closing: Awaitable[None] | None) -> None:
        """While `max_open` workspaces are all at work, another's file waits to be opened."""
        if closing:
            await closing
        await self._places.acquire()

    def close_surplus(self, newcomers: int = 0) -> None:
        """Close idle workspaces, least recently used first, until `max_open` are left. Replays go last."""
        idle = (
            name
            for replaying in (False, True)
            for name, workspace in self.open.items()
            if workspace.idle and any(each.is_replaying for each in workspace.sessions.values()) == replaying
        )
        for name in list(itertools.islice(idle, max(len(self.open) + newcomers - self.max_open, 0))):
            self.close(name)

    @contextlib.contextmanager
    def holding(self, workspace: Workspace) -> Iterator[Workspace]:
        workspace.users += 1
        try:
            yield workspace
        finally:
            workspace.users -= 1
            workspace.last_used = self.clock.steady()
            self._on_idle()

    def close(self, name: str, then: Callable[[], Awaitable[None]] | None = None) -> "asyncio.Task[None]":
        """Close it and do `then` with its file. Whoever opens it meanwhile waits for both."""
        workspace, earlier = self.open.pop(name, None), self._closing.get(name)
        if workspace and workspace.actor.errands:
            self._leaving.add(workspace)

        async def close() -> None:
            try:
                if earlier:
                    await earlier
                if workspace:
                    try:
                        await workspace.close()
                    finally:
                        self._leaving.discard(workspace)
                        self._places.release()
                if then:
                    await then()
            finally:
                if self._closing.get(name) is over:
                    del self._closing[name]

        closing = self._tasks.spawn(close())
        over = self._closing[name] = self._tasks.spawn(_ignoring_failure(closing))
        return closing

    async def delete(self, name: str) -> None:
        """The work that it has accepted finishes first, with its grants and the modules provided to it.

        The file goes last, so a crash leaves no token or grant to whoever takes the name next.
        """
        lease = self.lease(name)
        had_tokens = await self.tokens.end_all(name)  # first, or their holders could create it anew
        self.provided.pop(name, None)

        async def remove_all() -> None:
            had_more = await self.tokens.end_all(name) | await self.granting.change(name, lambda _: NOTHING)
            await self.modules.forget(name)
            self.forget_caches(name)
            if not (await self.ownership.remove(lease) or had_tokens or had_more):
                raise ComputerdError("notFound", f"there is no workspace {name!r}")

        with lease.kept():
            await self.close(name, remove_all)

    def provide(self, workspace: str, name: str, module: HostModule) -> Callable[[], None]:
        """Returns the function that withdraws it."""
        modules = self.provided.setdefault(workspace, {})
        modules[name] = module

        def withdraw() -> None:
            if modules.get(name) is module:
                del modules[name]
            if not modules and self.provided.get(workspace) is modules:
                del self.provided[workspace]

        return withdraw

    async def drain(self) -> None:
        """Accepted evals finish and are answered. Host functions may still use the daemon meanwhile."""

        def stop_all() -> None:
            for workspace in self.at_work():
                workspace.stop_attempts(STOPPED, lambda _: True)

        self.draining = True
        alarm = self.clock.call_later(DRAIN_SECONDS, stop_all)
        for workspace in self.at_work():
            workspace.actor.news.set()
        while at_work := self.at_work():
            await at_work[0].actor.finished()
        alarm.cancel()
        self._stopped = True
        for name in list(self.open):
            self.close(name)
        await asyncio.gather(*self._closing.values())
        await self.containers.close()

    def grants(self, name: str, read_only: bool) -> Grants:
        modules, sources = self.modules.host_modules(name), self.modules.source_modules(name)
        if provided := self.provided.get(name):
            modules = ChainMap(modules, provided)  # type: ignore[arg-type]
        in_force = functools.partial(self.granting.in_force, name)
        return Grants(name, read_only, modules, sources, self.containers, in_force, self.config.mounts)

    def limits(self, name: str) -> Limits:
        """The configuration's, with those that the workspace was granted in their place."""
        return self.granting.in_force(name).limits

    def _apply_limits(self, name: str) -> None:
        if workspace := self.open.get(name):
            workspace.limits = self.limits(name)

    def configure(self, config: Config) -> None:
        self.config = config
        self.granting.configure(config)
        for name in self.open:
            self._apply_limits(name)

    async def sizes(self) -> dict[str, int]:
        """Every workspace, with its bytes on disk. One that has only grants or tokens has none."""
        await self.granting.refresh()
        named = dict.fromkeys((*self.granting.workspaces(), *self.tokens.workspaces()), 0)
        stored = await self.ownership.sizes()
        return await asyncio.to_thread(lambda: dict(sorted((named | stored).items())))

    def at_work(self) -> list[Workspace]:
        return [workspace for workspace in (*self.open.values(), *self._leaving) if workspace.actor.errands]

    def at_work_in(self, name: str) -> Workspace | None:
        among = (self.open.get(name), *self._leaving)
        return next((each for each in among if each and each.name == name and each.actor.errands), None)

    def running(self) -> dict[str, tuple[Workspace, Attempt]]:
        """The attempts under way, by the token of their execution."""
        heads = ((workspace, workspace.actor.running) for workspace in self.at_work())
        return {each.attempt.token: (where, each.attempt) for where, each in heads if each and each.attempt}

    def admit(self, name: str, caller: str) -> None:
        """Refuse work that the actor must not take. `caller`'s execution, if any, waits for that work."""
        if not caller and (workspace := self.open.get(name)) and workspace.lease.is_leaving:
            raise NotHere(name)
        if self.draining and not caller:
            raise ComputerdError("busy", "the daemon is stopping")
        running = self.running() if caller else {}
        while waiting := running.pop(caller, None):
            if waiting[0].name == name:
                why = "it would wait for the cell that called it"
                raise ComputerdError("busy", f"a host function cannot do this in its own workspace: {why}")
            caller = waiting[1].request.caller


def _descriptor_budget(config: Config) -> int:
    """For files and isolates: what the system allows, less a share for connections."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    reserved = RESERVED_DESCRIPTORS + min(config.limits.max_connections, most // 4)
    if config.http:  # a quarter more for those that have shown no token yet
        reserved += min(config.http.max_connections, most // 4) * 5 // 4
    return min(config.isolates.max_descriptors, most - reserved)


async def _ignoring_failure(task: "asyncio.Task[None]") -> None:
    await asyncio.wait([task])
