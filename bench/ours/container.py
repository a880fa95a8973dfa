"""Commands, through `ws.sh`."""

import time

import computerd
from bench import commands
from bench.ours.daemon import Daemon, run
from bench.sampling import Samples, check, ms_since
from computerd.client.files import NewEntry


async def _workspace(daemon: Daemon, work: commands.Work) -> computerd.Workspace:
    workspace = daemon.new_workspace()
    await workspace.grant(container=True)
    files = [NewEntry(path, data=data) for path, data in work.files().items()]
    for at in range(0, len(files), 1000):
        await workspace.fs.write_many(files[at : at + 1000], parents=True)
    return workspace


async def _timed(workspace: computerd.Workspace, work: commands.Work) -> float:
    start = time.perf_counter()
    result = await workspace.sh(work.command)
    elapsed = ms_since(start)
    check((result.exit_code, result.stderr, result.stdout), (0, "", work.prints))
    return elapsed


async def repeated(daemon: Daemon, name: str) -> Samples:
    workspace = await _workspace(daemon, work := commands.WORK[name])
    while True:
        yield await _timed(workspace, work)


async def first(daemon: Daemon, name: str) -> Samples:
    """It has to put the workspace's files on disk."""
    workspace = (await _workspace(daemon, work := commands.WORK[name])).name
    while True:
        await daemon.start()
        yield await _timed(daemon.client.workspace(workspace), work)


async def from_a_cell(daemon: Daemon) -> Samples:
    work = commands.WORK["trivial"]
    repl = await daemon.session('import { exec } from "ws:container"', await _workspace(daemon, work))
    while True:
        yield await run(repl, f"(await exec({work.command!r})).stdout", work.prints)


async def npm_install(daemon: Daemon) -> Samples:
    with commands.npm_install() as (origin, work):
        while True:
            workspace = await _workspace(daemon, work)
            await workspace.grant(egress=[origin])
            yield await _timed(workspace, work)
