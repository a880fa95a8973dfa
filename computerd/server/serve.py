"""Starts the daemon: checks the machine, takes the state folder, and starts the zygote.

The zygote is the slowest part of a start. So this file imports little, and `daemon.py`, which imports all the
rest, is loaded while the zygote starts.
"""

import asyncio
import contextlib
import gc
import importlib
import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import uvloop

from computerd import allocator, confinement, fairness, logs, pidfd, rpc
from computerd.config import Cluster, Config, ConfigError
from computerd.errors import ComputerdError
from computerd.pool.isolate import IsolateGone
from computerd.pool.pool import IsolatePool
from computerd.server.places import Places, storage_folders
from computerd.store import format
from computerd.store.folder import StateFolder

if TYPE_CHECKING:
    from computerd.cluster.member import Member
    from computerd.server.http.mcp_servers import McpApp


def serve(
    state_dir: Path, socket_path: Path, config: Config, config_file: Path | None, mcp: "McpApp"
) -> None:
    """Returns after SIGTERM, SIGINT or `stop`. Raises ComputerdError, ConfigError or OSError at start."""
    signal.signal(signal.SIGHUP, lambda *_: None)  # until the loop runs, it would end the daemon
    gc.disable()  # the janitor collects, on the loop's thread
    allocator.keep_all_freed_memory()
    fairness.start()
    logs.start(config.telemetry.log_level)
    format.require_sqlite()
    _require_kernel()
    places = Places(config_file and config_file.absolute(), state_dir.absolute(), socket_path.absolute())
    config = places.checked(config)
    confinement.require_unreadable([state_dir, *storage_folders(config)])
    uvloop.run(_serve(StateFolder(places.state_dir, as_cache=bool(config.cluster)), places, config, mcp))


async def _serve(folder: StateFolder, places: Places, config: Config, mcp: "McpApp") -> None:
    loop = asyncio.get_running_loop()
    stop, reload = asyncio.Event(), asyncio.Event()
    for number, event in (signal.SIGHUP, reload), (signal.SIGTERM, stop), (signal.SIGINT, stop):
        loop.add_signal_handler(number, event.set)
    loop.set_exception_handler(_on_loop_error)

    async with rpc.running(), _membership(config.cluster, folder) as member:
        pool = IsolatePool(config, folder.path, member.images if member else None)
        scan = asyncio.to_thread(lambda: pool.images.scan(member.cache.names() if member else folder.sizes()))
        try:
            await asyncio.gather(_start_zygote(pool), _import_the_rest(config), scan)
            from computerd.server.daemon import running

            async with running(folder, places, config, pool, member, mcp, stop.set) as daemon:
                await daemon.serve_until(stop, reload)
        finally:
            await pool.close()


def _on_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Python 3.14 reports every failure of shielded work whose waiter has left. A refusal is no fault."""
    is_refusal = isinstance(context.get("exception"), IsolateGone | ComputerdError)
    if not (is_refusal and context["message"].endswith("in shielded future")):
        rpc.on_loop_error(loop, context)


async def _start_zygote(pool: IsolatePool) -> None:
    try:
        await pool.zygote()
    except IsolateGone as gone:
        message = f"the isolates' zygote did not start. {gone.error.message}"
        raise ComputerdError("internal", message) from None


async def _import_the_rest(config: Config) -> None:
    importlib.import_module("computerd.server.daemon")
    if config.http:
        importlib.import_module("computerd.server.http.listener")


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
