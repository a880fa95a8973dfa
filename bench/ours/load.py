"""What the daemon does in a second, and what it uses: memory, log bytes and syncs."""

import asyncio
import io
import itertools
import time

import psutil

import computerd
from bench.ours.daemon import IN_FLIGHT, Daemon, run, run_pipelined
from bench.programs import Program
from bench.sampling import Samples, check, serial

BURST_EVALS = 4 * IN_FLIGHT
MEASURED_SESSIONS = 20


async def busy_workspaces(daemon: Daemon, count: int) -> Samples:
    """Each has one eval in flight, all over one connection."""
    async for sample in rate_of([await daemon.session() for _ in range(count)]):
        yield sample


async def rate_of(repls: list[computerd.Repl]) -> Samples:
    count = len(repls)
    each = max(4, BURST_EVALS // count)

    async def work(repl: computerd.Repl, done: int) -> None:
        for x in range(done + 1, done + each + 1):
            await run(repl, "x += 1", x)

    for done in itertools.count(0, each):
        start = time.perf_counter()
        await asyncio.gather(*(work(repl, done) for repl in repls))
        yield count * each / (time.perf_counter() - start)


async def pipelined(daemon: Daemon, with_id: bool = False) -> Samples:
    repl = await daemon.session()
    for done in itertools.count(0, BURST_EVALS):
        start = time.perf_counter()
        await run_pipelined(repl, ["x += 1"] * BURST_EVALS, done, with_id=with_id)
        yield BURST_EVALS / (time.perf_counter() - start)


async def memory(daemon: Daemon) -> Samples:
    """The growth in PSS of the daemon and all its isolates."""
    workspace = daemon.new_workspace()
    await daemon.session(workspace=workspace)
    root = psutil.Process((await daemon.client.status()).pid)

    async def mebibytes() -> float:
        await asyncio.sleep(0.05)  # spares are replaced after the reply
        return sum(each.memory_full_info().pss for each in [root, *root.children(recursive=True)]) / 2**20

    while True:
        before = await mebibytes()
        repls = [await daemon.session(workspace=workspace) for _ in range(MEASURED_SESSIONS)]
        yield (await mebibytes() - before) / len(repls)
        for repl in repls:
            await repl.delete()


async def log_size(daemon: Daemon, program: Program) -> Samples:
    """The growth of the workspace's export, averaged over all cells so far."""
    workspace = daemon.new_workspace()
    repl = await daemon.session(program.setup, workspace)

    async def kibibytes() -> float:
        await workspace.export_to(copy := io.BytesIO())
        return copy.tell() / 1024

    before = await kibibytes()
    for count in itertools.count(1):
        await run(repl, program.body, program.result)
        yield (await kibibytes() - before) / count


async def syncs(daemon: Daemon, program: Program, *, together: int = 1, fails: bool = False) -> Samples:
    """Calls of fsync and fdatasync in the daemon. The cell's own commit is among them."""
    trace = daemon.folder / "trace"
    strace = "strace --follow-forks --detach-on=execve -qq --trace=fsync,fdatasync --signal=none"
    await daemon.start([*strace.split(), f"--output={trace}"])
    repl = await daemon.session(program.setup)
    while True:
        before = trace.read_text().count("sync(")
        sources = (f"const salt = {next(serial)}; {program.body}" for _ in range(together))
        for result in await asyncio.gather(*map(repl.eval, sources)):
            check(result.error is not None, fails)
            check(result.value, None if fails else program.result)
        yield (trace.read_text().count("sync(") - before) / (together * program.operations)
