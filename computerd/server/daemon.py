"""The running daemon: how its parts are joined, its chores, and a shutdown that drains."""

import asyncio
import contextlib
import gc
import socket
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING

from computerd import logs, paths
from computerd.config import Config
from computerd.hosts.configured import ConfiguredModules
from computerd.logs import log
from computerd.pool.pool import IsolatePool
from computerd.server import listener, mounts, systemd, telemetry
from computerd.server.api.computer import ComputerService
from computerd.server.janitor import Janitor
from computerd.server.places import Places, storage_folders
from computerd.server.reloader import Reloader
from computerd.session.clock import SystemClock
from computerd.session.workspaces import Workspaces
from computerd.store.folder import StateFolder
from computerd.store.grants_file import GrantsFile
from computerd.store.sole_owner import SoleOwner

if TYPE_CHECKING:
    from computerd.cluster.member import Member
    from computerd.server.forwarding.forwarder import Forwarder
    from computerd.server.http.listener import HttpListener
    from computerd.server.http.mcp_servers import McpApp


@dataclass
class Daemon:
    workspaces: Workspaces
    janitor: Janitor
    reloader: Reloader
    door: listener.Listener  # the Unix socket
    member: "Member | None"
    http: "HttpListener | None" = None
    forwarder: "Forwarder | None" = None

    def gauges(self) -> telemetry.Gauges:
        workspaces, pool, janitor = self.workspaces, self.workspaces.pool, self.janitor
        own: telemetry.Gauges = {
            "connections": ("Connected clients", lambda: len(self.door.connections)),
            "open_workspaces": ("Workspaces whose file is open", lambda: len(workspaces.open)),
            "isolates": ("Isolate processes, with the zygote and checkpoints", lambda: len(pool.isolates)),
            "image_bytes": ("Heap images on disk", lambda: pool.images.used_bytes),
            "isolate_memory_bytes": ("Proportional memory of sessions' isolates", lambda: janitor.memory),
        }
        return own | (self.member.gauges() if self.member else {})

    async def serve_until(self, stop: asyncio.Event, reload: asyncio.Event) -> None:
        chores = [self.janitor.run(), systemd.feed_watchdog(), self.reloader.reload_when(reload)]
        if self.member and self.forwarder:
            chores += self.member.run(stop.set), self.forwarder.check_address()
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(chore) for chore in chores]
            await stop.wait()
            await self._drain()
            for task in tasks:
                task.cancel()
        if self.member and self.member.failure:
            raise self.member.failure

    async def _drain(self) -> None:
        systemd.notify("STOPPING=1")
        log.info("stopping")
        self.door.stop_accepting()
        if self.member and self.http and self.forwarder:
            await self.member.drain()  # meanwhile other daemons must reach what it has yet to hand over
            self.http.stop_accepting()
            await self.forwarder.close()
        else:
            if self.http:
                self.http.stop_accepting()
            await self.workspaces.drain()
        await self.door.close()
        if self.http:
            await self.http.close()


@contextlib.asynccontextmanager
async def running(
    folder: StateFolder,
    places: Places,
    config: Config,
    pool: IsolatePool,
    member: "Member | None",
    mcp: "McpApp",
    stop: Callable[[], None],
) -> AsyncIterator[Daemon]:
    """A daemon that takes connections. The pool's zygote must be ready."""
    async with contextlib.AsyncExitStack() as cleanup:
        modules = ConfiguredModules()
        cleanup.push_async_callback(modules.close)
        await modules.load(config)
        logs.start(config.telemetry.log_level)
        ownership = member.ownership if member else SoleOwner(folder)
        replica = member.replicas.replica if member else attrgetter("path")
        grants = member.grants if member else GrantsFile(folder.grants_path)
        workspaces = Workspaces(folder, config, pool, SystemClock(), modules, ownership, replica, grants)
        reloader = Reloader(places, workspaces, modules.load)
        workspaces.reload = reloader.reload
        workspaces.containers.private += [
            places.socket_path,
            places.config_file or paths.config_file() or places.socket_path,
            *storage_folders(config),
        ]
        sock = systemd.inherited_socket() or _own_socket(places, config, cleanup)
        door: listener.Listener = listener.Listener(
            sock, config, lambda peer: ComputerService(workspaces, peer, lambda: len(door.connections), stop)
        )
        daemon = Daemon(workspaces, Janitor(workspaces), reloader, door, member)
        if config.http:
            from computerd.server.http.listener import HttpListener  # its libraries are slow to load

            daemon.http = reloader.http = HttpListener(config.http, workspaces.tokens, door, mcp)
            daemon.http.is_ready = lambda: ownership.is_ready and not workspaces.draining
        if daemon.http and member:
            from computerd.server.forwarding.forwarder import Forwarder

            daemon.forwarder = Forwarder(member, workspaces, door, daemon.http)
        if config.telemetry.metrics_listen:
            telemetry.serve_metrics(config.telemetry.metrics_listen, daemon.gauges())
        mounts.warn_of_missing(config)
        pool.refill()
        gc.freeze()  # what exists by now lasts, so no collection need look at it
        if member:
            await member.join(workspaces)
        if daemon.http:
            daemon.http.start()  # first, so that the port answers once the socket does
        door.start()
        log.info(
            "serving",
            socket=str(sock.getsockname()),
            state_dir=str(folder.path),
            sandbox=pool.ready.layers,
            sandbox_problems=pool.ready.problems,
        )
        systemd.notify("READY=1")
        yield daemon


def _own_socket(places: Places, config: Config, cleanup: contextlib.AsyncExitStack) -> socket.socket:
    sock = listener.bind(places.socket_path, config.access)
    cleanup.callback(places.socket_path.unlink, missing_ok=True)
    pointer = places.state_dir / paths.SOCKET_NAME  # for clients that know only the state folder
    if pointer != places.socket_path:
        pointer.unlink(missing_ok=True)
        pointer.symlink_to(places.socket_path)
    return sock
