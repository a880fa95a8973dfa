"""Measures a daemon with many workspaces, many idle sessions, or a million evals.

python -m tests.scale (many | idle | memory)
"""

import asyncio
import itertools
import statistics
import sys
import time

import psutil

from tests.daemons import Daemon

MIB = 1 << 20


async def timed(repl, code):
    started = time.perf_counter()
    result = await repl.eval(code)
    assert result.error is None, result.error
    return (time.perf_counter() - started) * 1000


def spread(times):
    return f"p50 {statistics.median(times):.2f} ms, p99 {statistics.quantiles(times, n=100)[98]:.2f} ms"


def own_load(daemon):
    process = psutil.Process(daemon.pid)
    return f"daemon {process.memory_info().rss / MIB:.0f} MiB RSS, {process.num_fds()} descriptors"


async def many(daemon, client):
    names, started = map(str, range(10_000)), time.monotonic()

    async def create():
        for name in names:
            await client.workspace(name).fs.write_file("/workspace/name", name.encode())

    await asyncio.gather(*(create() for _ in range(8)))
    print(f"created in {time.monotonic() - started:.0f} s; {own_load(daemon)}")
    started = time.monotonic()
    daemon.restart()
    print(f"restarted in {time.monotonic() - started:.2f} s")
    async with daemon.connect() as client:
        started = time.monotonic()
        print(f"listed {len(await client.workspaces())} in {time.monotonic() - started:.2f} s")
        repls = [client.workspace(str(number)).repl() for number in range(0, 10_000, 20)]
        print("first eval:", spread([await timed(repl, "let n = 0; const o = { a: [1] }") for repl in repls]))
        print("warm eval:", spread([await timed(repl, "++n") for repl in repls * 5]))
        started = time.monotonic()
        await asyncio.gather(*(timed(repl, "++n") for repl in repls * 5))
        print(f"all {len(repls)} at once: {5 * len(repls) / (time.monotonic() - started):.0f} evals/s")
        children = daemon.isolates()
        pss = sum(child.memory_full_info().pss for child in children) / MIB
        print(f"{len(children)} isolates, {pss / len(repls):.2f} MiB PSS a session; {own_load(daemon)}")


async def idle(daemon, client):
    """10,000 sessions in 1,000 workspaces, each with enough history to earn an image."""
    repls = [client.workspace(str(number % 1000)).repl(str(number)) for number in range(10_000)]
    waiting, before = iter(repls), psutil.Process(daemon.pid).memory_info().rss

    async def create():
        for repl in waiting:
            await timed(repl, "const rows = []; for (let i = 0; i < 1e5; i++) rows[i % 100] = { i }")

    await asyncio.gather(*(create() for _ in range(4)))
    await asyncio.sleep(60)
    grown = (psutil.Process(daemon.pid).memory_info().rss - before) / MIB
    images = sum(file.stat().st_size for file in (daemon.state_dir / "images").iterdir()) / MIB
    print(f"a minute later: {len(daemon.isolates())} processes with the zygote; {own_load(daemon)}")
    print(f"each session: {grown / len(repls):.4f} MiB of memory, {images / len(repls):.2f} MiB of images")
    print("resume in a closed workspace:", spread([await timed(repl, "rows[0].i") for repl in repls[:500]]))
    print("resume in an open one:", spread([await timed(repl, "rows[0].i") for repl in repls[1000:1500]]))


async def memory(daemon, client):
    counter, started = itertools.count(1), time.monotonic()

    async def repeat(repl):
        while (number := next(counter)) <= 1_000_000:
            await timed(repl, "1 + 1")
            if number % 100_000 == 0:
                print(f"{number} evals, {time.monotonic() - started:.0f} s: {own_load(daemon)}", flush=True)

    await asyncio.gather(*(repeat(client.workspace(str(number % 2)).repl()) for number in range(128)))


async def measure(what, daemon):
    async with daemon.connect() as client:
        await what(daemon, client)


if __name__ == "__main__":
    chosen = {"many": many, "idle": idle, "memory": memory}.get(sys.argv[-1]) or sys.exit(__doc__)
    running = Daemon().start()
    try:
        asyncio.run(measure(chosen, running))
    finally:
        running.remove()
