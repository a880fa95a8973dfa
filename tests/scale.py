"""Measures a daemon with many workspaces, a noisy neighbour, or a million evals.

python -m tests.scale (many | fairness | memory)
"""

import asyncio
import itertools
import multiprocessing
import statistics
import sys
import time

import psutil

import computerd
from tests.daemons import Daemon

MIB = 1 << 20
# The neighbour's cell, and how many of them it keeps waiting.
NOISE = {
    "spinning": ("for (;;);", 1),
    "evals": ("1", 200),
    "logs": ("for (let i = 0; i < 50_000; i++) console.log(i)", 2),
    "host calls": ("await Promise.all(Array.from({ length: 2000 }, (_, i) => echo(i)))", 2),
    "file calls": ("for (let i = 0; i < 2000; i++) require('fs').writeFileSync('f', `${i}`)", 2),
    "1 MB results": ("'x'.repeat(1e6)", 2),
    "20 MB results": ("'x'.repeat(2e7)", 2),
}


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


def make_noise(socket, code, depth, begun):
    async def echo(value):
        return value

    async def repeat(repl):
        while True:
            error = (await repl.eval(code)).error
            assert error is None or error.kind == "timeout", error

    async def main():
        async with computerd.connect(socket) as client:
            workspace = client.workspace("noisy")
            await workspace.provide("ws:echo", {"echo": echo})
            await workspace.repl().eval('import { echo } from "ws:echo"')
            begun.set()
            await asyncio.gather(*(repeat(workspace.repl()) for _ in range(depth)))

    asyncio.run(main())


async def fairness(daemon, client):
    repl, processes = client.workspace("quiet").repl(), multiprocessing.get_context("spawn")

    async def sample():
        times, end = [], time.monotonic() + 3
        while time.monotonic() < end:
            times.append(await timed(repl, "1 + 1"))
            await asyncio.sleep(0.002)
        return spread(times)

    await timed(repl, "0")
    print("quiet:", await sample())
    for name, (code, depth) in NOISE.items():
        begun = processes.Event()
        neighbour = processes.Process(target=make_noise, args=(daemon.socket, code, depth, begun))
        neighbour.start()
        begun.wait()
        print(f"{name}:", await sample())
        assert neighbour.is_alive()
        neighbour.kill()
        await client.workspace("noisy").repl().cancel()
        await client.workspace("noisy").delete()
    print("quiet:", await sample())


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
    chosen = {"many": many, "fairness": fairness, "memory": memory}.get(sys.argv[-1]) or sys.exit(__doc__)
    running = Daemon().start()
    try:
        asyncio.run(measure(chosen, running))
    finally:
        running.remove()
