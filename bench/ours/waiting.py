"""Cells that wait: what many of them cost, and how long an answer takes."""

import asyncio
import time

import psutil

import computerd
from bench.ours.daemon import Daemon
from bench.sampling import Samples, check, ms_since, serial
from computerd.config import Isolates

CELL = 'import { echo } from "ws:guarded"; await echo(ID)'
LANES = 16
AT_REST = 1 + Isolates().spares  # the zygote and its spares, which hold no session


async def _guarded(daemon: Daemon) -> computerd.Workspace:
    async def echo(value: int) -> int:
        return value

    workspace = daemon.new_workspace()
    await workspace.provide("ws:guarded", {"echo": echo}, approve=["echo"])
    return workspace


async def _park(workspace: computerd.Workspace, number: int) -> None:
    result = await workspace.repl(f"s{number}").eval(CELL.replace("ID", str(number)))
    check(result.error and result.error.kind, "waiting")


async def _with_waiting_cells(daemon: Daemon, count: int) -> computerd.Workspace:
    workspace, numbers = await _guarded(daemon), iter(range(count))

    async def lane() -> None:
        for _ in numbers:
            await _park(workspace, next(serial))

    await asyncio.gather(*(lane() for _ in range(LANES)))
    check(len(await workspace.pending()), count)
    return workspace


async def isolates_alive(daemon: Daemon, count: int) -> Samples:
    """Those that hold a session, while so many cells wait."""
    await _with_waiting_cells(daemon, count)
    process = psutil.Process((await daemon.client.status()).pid)
    while True:
        await asyncio.sleep(0.05)
        yield max(len(process.children(recursive=True)) - AT_REST, 0)


async def approval(daemon: Daemon, others: int) -> Samples:
    """From `approve` to the cell's result, while so many other cells wait."""
    workspace = await _with_waiting_cells(daemon, others)
    while True:
        await _park(workspace, number := next(serial))
        [call] = await workspace.pending(f"s{number}")
        start = time.perf_counter()
        result = await workspace.approve(call.id)
        elapsed = ms_since(start)
        check(result.value, number)
        yield elapsed
