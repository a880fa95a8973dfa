"""The daemon's life: start-up, serving, and a shutdown that drains."""

import asyncio
import contextlib
import gc
import os
import signal
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import uvloop

from computerd import allocator, confinement, fairness, paths, pidfd, rpc
from computerd.config import Cluster, Config, ConfigError
from computerd.errors import ComputerdError
from computerd.hosts.configured import ConfiguredModules
from computerd.pool.isolate import IsolateGone
from computerd.pool.pool import IsolatePool
from computerd.server import listener, mounts, systemd, telemetry
from computerd.server.api.computer import ComputerService
from computerd.server.configuration import Places, Reloader
from computerd.server.janitor import Janitor
from computerd.session.clock import SystemClock
from computerd.session.workspaces import Workspaces
from computerd.store import format
from computerd.store.folder import StateFolder
from computerd.store.grants_file import GrantsFile
from computerd.store.sole_owner import SoleOwner

if TYPE_CHECKING:
    from computerd.cluster.member import Member
    from computerd.server.http.mcp_servers import McpApp


def serve(
    state_dir: Path,
    socket_path: Path,
    config: Config,
    config_file: Path | None = None,
    mcp: "McpApp | None" = None,
) -> None:
    """Returns after SIGTERM, SIGINT or `stop`. Raises ComputerdError, ConfigError or OSError at start."""
    signal.signal(signal.SIGHUP, lambda *_: None)  # until the loop runs, it would end the daemon
    gc.disable()  # the janitor collects, on the loop's thread
    allocator.keep_all_freed_memory()
    fairness.start()
    format.require_sqlite()
    _require_kernel()
    places = Places(config_file and config_file.absolute(), state_dir.absolute(), socket_path.absolute())
    config = places.checked(config)
    confinement.require_unreadable([state_dir, *_storage_folders(config)])
    uvloop.run(_serve(StateFolder(places.state_dir, as_cache=bool(config.cluster)), places, config, mcp))


async def _serve(folder: StateFolder, places: Places, config: Config, mcp: "McpApp | None") -> None:
    socket_path = places.socket_path
    stop, reload = asyncio.Event(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload.set)
    asyncio.get_running_loop().set_exception_handler(rpc.on_loop_error)
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async with contextlib.AsyncExitStack() as cleanup:
        await cleanup.enter_async_context(rpc.running())
        member = await cleanup.enter_async_context(_membership(config.cluster, folder))
        pool = IsolatePool(config, folder.path, member.images if member else None)
        cleanup.push_async_callback(pool.close)
        scan = asyncio.to_thread(lambda: pool.images.scan(member.cache.names() if member else folder.sizes()))
        try:
            await asyncio.gather(pool.zygote(), scan)
        except IsolateGone as gone:
            raise ComputerdError(
                "internal", f"the isolates' zygote did not start. {gone.error.message}"
            ) from None
        modules = ConfiguredModules()
        cleanup.push_async_callback(modules.close)
        await modules.load(config)
        ownership = member.ownership if member else SoleOwner(folder)
        replica = member.replicas.replica if member else attrgetter("path")
        grants = member.grants if member else GrantsFile(folder.grants_path)
        workspaces = Workspaces(folder, config, pool, SystemClock(), modules, ownership, replica, grants)
        reloader = Reloader(places, workspaces, modules.load)
        workspaces.reload = reloader.reload
        workspaces.containers.private += [
            socket_path,
            places.config_file or paths.config_file() or socket_path,
            *_storage_folders(config),
        ]
        janitor = Janitor(workspaces)

        sock = systemd.inherited_socket()
        if sock is None:
            sock = listener.bind(socket_path, config.access)
            cleanup.callback(socket_path.unlink, missing_ok=True)
            _leave_pointer(folder.path / paths.SOCKET_NAME, socket_path)
        door: listener.Listener = listener.Listener(
            sock,
            config,
            lambda peer: ComputerService(workspaces, peer, lambda: len(door.connections), stop.set),
        )
        http = None
        if config.http and mcp:
            from computerd.server.http.listener import HttpListener  # its libraries are slow to load

            http = reloader.http = HttpListener(config.http, workspaces.tokens, door, mcp)
            http.is_ready = lambda: ownership.is_ready and not workspaces.draining
        forwarder = None
        if http and member:
            from computerd.server.forwarding.forwarder import Forwarder

            forwarder = Forwarder(member, workspaces, door, http)
        doors: list[listener.Listener | HttpListener] = [door, http] if http else [door]
        gauges = {
            "connections": ("Connected clients", lambda: len(door.connections)),
            "open_workspaces": ("Workspaces whose file is open", lambda: len(workspaces.open)),
            "isolates": ("Isolate processes, with the zygote and checkpoints", lambda: len(pool.isolates)),
            "image_bytes": ("Heap images on disk", lambda: pool.images.used_bytes),
            "isolate_memory_bytes": ("Proportional memory of sessions' isolates", lambda: janitor.memory),
        }
        telemetry.start(config.telemetry, gauges | (member.gauges() if member else {}))
        mounts.warn_of_missing(config)
        pool.refill()
        gc.collect()
        gc.freeze()
        if member:
            await member.join(workspaces)
        for each in reversed(doors):  # once the socket answers, so does the port
            each.start()
        telemetry.log.info(
            "serving",
            socket=str(sock.getsockname()),
            state_dir=str(folder.path),
            sandbox=pool.ready.layers,
            sandbox_problems=pool.ready.problems,
        )
        systemd.notify("READY=1")

        async with asyncio.TaskGroup() as chores:
            running = [
                *map(chores.create_task, (janitor.run(), _feed_watchdog(), reloader.reload_when(reload)))
            ]
            if member and forwarder:
                running += map(chores.create_task, (member.run(stop.set), forwarder.check_address()))
            await stop.wait()
            systemd.notify("STOPPING=1")
            telemetry.log.info("stopping")
            door.stop_accepting()
            if http and not member:  # other daemons must still reach what a member has yet to hand over
                http.stop_accepting()
            await (member or workspaces).drain()
            if http and forwarder:
                http.stop_accepting()
                await forwarder.close()
            for each in doors:
                await each.close()
            for chore in running:
                chore.cancel()
        if member and member.failure:
            raise member.failure


def _membership(
    settings: Cluster | None, folder: StateFolder
) -> "contextlib.AbstractAsyncContextManager[Member | None]":
    if settings is None:
        return contextlib.nullcontext()
    try:
        from computerd.cluster import member
    except ImportError as error:
        advice = "install them with `pip install 'computerd[cluster]'`"
        reason = str(error).partition("\n")[0]
        raise ConfigError(f"[cluster] needs its drivers: {advice} ({reason})") from None
    return member.connected(settings, folder)


def _storage_folders(config: Config) -> list[Path]:
    return [config.cluster.folder] if config.cluster and config.cluster.folder else []


def _require_kernel() -> None:
    if confinement.architecture() is None:
        machines = " or ".join(confinement.ARCHITECTURES)
        raise ComputerdError(
            "invalid", f"computerd needs a 64-bit Python on {machines}, not {os.uname().machine}"
        )
    if not os.path.isdir("/proc/self/fd"):
        raise ComputerdError("invalid", "computerd needs /proc to be mounted")
    try:
        os.close(pidfd.open(os.getpid()))
    except OSError as error:
        message = f"computerd needs pidfd_open, from Linux 5.4, and it fails here: {error.strerror}"
        raise ComputerdError("invalid", message) from None


def _leave_pointer(pointer: Path, socket_path: Path) -> None:
    if pointer != socket_path:
        pointer.unlink(missing_ok=True)
        pointer.symlink_to(socket_path)


async def _feed_watchdog() -> None:
    if seconds := systemd.watchdog_seconds():
        while True:
            systemd.notify("WATCHDOG=1")
            await asyncio.sleep(seconds / 3)
