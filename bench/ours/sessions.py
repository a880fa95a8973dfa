"""Evals, and the ways in which a session begins."""

import itertools
import time

from bench import programs
from bench.ours.daemon import Daemon, run, run_pipelined, step
from bench.sampling import Samples, check, distinct, ms_since, serial
from computerd.config import Isolates

YOUNG_CELLS = 200


async def warm_eval(daemon: Daemon, setup: str = "", earlier_cells: int = 0) -> Samples:
    repl = await daemon.session(setup)
    await run_pipelined(repl, ["x += 1"] * earlier_cells)
    for x in itertools.count(earlier_cells + 1):
        yield await step(repl, x)


async def young_eval(daemon: Daemon) -> Samples:
    """Cells 10 to 200, in one new session after another."""
    workspace = daemon.new_workspace()
    while True:
        repl = await daemon.session(workspace=workspace)
        for x in range(1, YOUNG_CELLS):
            elapsed = await step(repl, x)
            if x >= 9:
                yield elapsed
        await repl.delete()


async def failed_cell(daemon: Daemon) -> Samples:
    repl = await daemon.session()
    for _ in range(programs.HEAVY_CELLS):
        await run(repl, programs.HEAVY_CELL)
    for x in itertools.count(1):
        start = time.perf_counter()
        failed = await repl.eval(distinct('x = -1; throw new Error("planned")'))
        await run(repl, "x += 1", x)
        elapsed = ms_since(start)
        check(failed.error and failed.error.message, "planned")
        yield elapsed


async def new_session(daemon: Daemon) -> Samples:
    workspace = daemon.new_workspace()
    await daemon.session(workspace=workspace)
    while True:
        repl = workspace.repl(f"s{next(serial)}")
        yield await run(repl, "var x = 0; x += 1", 1)
        await repl.delete()


async def new_workspace(daemon: Daemon) -> Samples:
    while True:
        workspace = daemon.new_workspace()
        yield await run(workspace.repl(), "var x = 0; x += 1", 1)
        await workspace.delete()


async def cold_resume(daemon: Daemon, cells: list[str], setup: str = "") -> Samples:
    """After a restart the first session has no isolate, and so neither has a fork of it."""
    workspace = daemon.new_workspace()
    origin = await daemon.session(setup, workspace)
    await run_pipelined(origin, cells)
    await daemon.start()
    origin = daemon.client.workspace(workspace.name).repl(origin.name)
    while True:
        repl = await origin.fork("cold")
        check((await daemon.client.status()).isolates <= Isolates().spares, True)
        yield await run(repl, "x += 1", len(cells) + 1)
        await repl.delete()


async def first_run(daemon: Daemon, source: str) -> Samples:
    workspace = daemon.new_workspace()
    while True:
        repl = await daemon.session(workspace=workspace)
        yield await run(repl, source)
        await repl.delete()


async def warm_fork(daemon: Daemon) -> Samples:
    origin = await daemon.session()
    for _ in range(programs.HEAVY_CELLS):
        await run(origin, programs.HEAVY_CELL)
    while True:
        start = time.perf_counter()
        repl = await origin.fork("branch")
        await run(repl, "x += 1", 1)
        yield ms_since(start)
        await repl.delete()


async def exec_module(daemon: Daemon) -> Samples:
    workspace = daemon.new_workspace()
    while True:
        start = time.perf_counter()
        result = await workspace.exec(distinct("export default () => 1"))
        elapsed = ms_since(start)
        check((result.error, result.value), (None, 1))
        yield elapsed
