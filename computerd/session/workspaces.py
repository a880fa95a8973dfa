"""Which workspaces are open, and what each has been granted."""

import asyncio
import contextlib
import itertools
import resource
import time
from collections import ChainMap, OrderedDict
from collections.abc import Awaitable, Callable, Iterator

from computerd import rpc
from computerd.calls.routes import Grants
from computerd.config import Config
from computerd.errors import ComputerdError
from computerd.hosts.module import HostModule
from computerd.pool.pool import IsolatePool
from computerd.rpc.pace import Traffic
from computerd.session.session import Evaluation
from computerd.session.workspace import Workspace
from computerd.store.folder import StateFolder

WORKING_DESCRIPTORS = 12  # a workspace's file, its isolate, its checkpoint, and a fork under way
RESERVED_DESCRIPTORS = 64


class Workspaces:
    def __init__(
        self, folder: StateFolder, config: Config, pool: IsolatePool, modules: dict[str, HostModule]
    ) -> None:
        self.folder = folder
        self.config = config
        self.pool = pool
        self.configured_modules = modules
        self.source_modules = {
            name: each.source for name, each in config.modules.items() if each.source is not None
        }
        self.provided: dict[str, dict[str, HostModule]] = {}  # by workspace
        self.open: OrderedDict[str, Workspace] = OrderedDict()  # least recently used first
        self._stopped = False
        self.traffic = Traffic()
        self.descriptor_budget = _descriptor_budget(config)
        self.max_open = max(self.descriptor_budget // WORKING_DESCRIPTORS, 1)
        self._places = asyncio.Semaphore(self.max_open)
        self._leaving: set[Workspace] = set()  # no longer open, but finishing the work that they accepted
        self._closing: dict[str, asyncio.Task[None]] = {}

    def get(self, name: str, caller: str = "") -> Workspace:
        """Give it work before the next `await`, or use `holding`: an idle one may be closed.

        `caller` is the evaluation whose host function asks. It keeps its workspace while that is deleted.
        """
        if self._stopped:
            raise ComputerdError("busy", "the daemon is stopping")
        self.traffic.request.note(name)
        if caller and self._leaving and (found := self.running().get(caller)) and found[0].name == name:
            return found[0]
        workspace = self.open.get(name)
        if workspace is None:
            path = self.folder.claim(name)
            self.close_surplus(newcomers=1)
            admitted = asyncio.create_task(self._take_place(self._closing.get(name)))
            workspace = self.open[name] = Workspace(
                name, path, self.config, self.pool, self.traffic.pace_of(name), admitted
            )
        else:
            self.open.move_to_end(name)
            workspace.last_used = time.monotonic()
        return workspace

    async def _take_place(self, closing: Awaitable[None] | None) -> None:
        """While `max_open` workspaces are all at work, another's file waits to be opened."""
        if closing:
            await closing
        await self._places.acquire()

    def close_surplus(self, newcomers: int = 0) -> None:
        """Close idle workspaces, least recently used first, until `max_open` are left."""
        idle = (name for name, workspace in self.open.items() if workspace.idle)
        for name in list(itertools.islice(idle, max(len(self.open) + newcomers - self.max_open, 0))):
            self.close(name)

    @contextlib.contextmanager
    def holding(self, name: str, caller: str = "") -> Iterator[Workspace]:
        workspace = self.get(name, caller)
        workspace.users += 1
        try:
            yield workspace
        finally:
            workspace.users -= 1
            workspace.last_used = time.monotonic()

    def close(self, name: str, then: Callable[[], Awaitable[None]] | None = None) -> "asyncio.Task[None]":
        """Close it and do `then` with its file. Whoever opens it meanwhile waits for both."""
        workspace, earlier = self.open.pop(name, None), self._closing.get(name)
        if workspace and workspace.jobs:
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

        closing = rpc.spawn(close())
        over = self._closing[name] = asyncio.create_task(_ignoring_failure(closing))
        return closing

    async def close_all(self) -> None:
        self._stopped = True
        for name in list(self.open):
            self.close(name)
        await asyncio.gather(*self._closing.values())

    def grants(self, name: str, read_only: bool) -> Grants:
        provided = self.provided.get(name)
        modules = ChainMap(self.configured_modules, provided) if provided else self.configured_modules
        everywhere, here = (self.config.workspaces.get(key) for key in ("*", name))
        egress = (everywhere.egress if everywhere else ()) + (here.egress if here else ())
        return Grants(name, read_only, modules, self.source_modules, egress)

    def at_work(self) -> list[Workspace]:
        return [workspace for workspace in (*self.open.values(), *self._leaving) if workspace.jobs]

    def running(self) -> dict[str, tuple[Workspace, Evaluation]]:
        """The evaluations under way, by token."""
        heads = ((workspace, workspace.jobs[0]) for workspace in self.at_work())
        return {job.token: (workspace, job) for workspace, job in heads if isinstance(job, Evaluation)}

    def admit(self, name: str, caller: str) -> None:
        """Refuse work that the actor must not take. `caller`'s evaluation, if any, waits for that work."""
        if self.traffic.draining and not caller:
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
    return min(config.isolates.max_descriptors, most - reserved)


async def _ignoring_failure(task: "asyncio.Task[None]") -> None:
    await asyncio.wait([task])
