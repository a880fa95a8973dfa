"""Times a quiet workspace while another process loads a neighbour, one kind of load at a time.

python -m tests.fairness [--seconds N] [WORD ...]   # only the loads whose names hold a WORD
"""

import argparse
import asyncio
import itertools
import multiprocessing
import os
import statistics
import time

import computerd
from computerd.client.files import NewEntry
from tests.daemons import Daemon

ROWS = "const rows = Array.from({ length: 50_000 }, (_, id) => ({ id, name: `row ${id}`, tags: [1, 2] }))"
SETUP = f'import {{ echo }} from "ws:echo"; import fs from "node:fs"; let n = 0; {ROWS}'
names = map(str, itertools.count())


def cell(code, **options):
    return lambda ws: ws.repl().eval(code, **options)


async def spin_too(ws):
    await asyncio.wait([asyncio.create_task(ws.repl().eval("for (;;);"))], timeout=0.01)
    while True:
        pass


async def as_nodes(ws):
    """As a client with only the schema asks."""
    repl = ws.repl()
    await repl._link.call(repl._route, "eval", source="rows")


async def history(ws):
    if len((await ws.repl("past").history_page()).entries) < 50:
        await ws.repl("past").eval("for (let i = 0; i < 1000; i++) console.log(i); 'x'.repeat(1e5)")


async def transfer(ws):
    await ws.fs.write_file("large", os.urandom(20_000_000))
    await ws.fs.read_file("large")


async def small_files(ws):
    await ws.fs.write_many([NewEntry(f"d/{number}", data=b"x") for number in range(10_000)], parents=True)
    await ws.fs.list("d")


# What the neighbour repeats, and how many of those it keeps waiting.
LOADS = {
    "spinning": (cell("for (;;);"), 1),
    "spinning, and its client too": (spin_too, 1),
    "evals": (cell("1"), 200),
    "failing cells": (cell("n++; null.x"), 8),
    "new sessions": (lambda ws: ws.repl(next(names)).eval("1"), 8),
    "scripts": (lambda ws: ws.exec("export default () => 1"), 8),
    "1 MB sources": (cell(f"/*{'x' * 1_000_000}*/"), 8),
    "logs": (cell("for (let i = 0; i < 50_000; i++) console.log(i)"), 2),
    "watched logs": (cell("for (let i = 0; i < 50_000; i++) console.log(i)", on_log=id), 2),
    "4 MB displays": (cell("display('x'.repeat(4e6), 'text/html')"), 2),
    "host calls": (cell("await Promise.all(Array.from({ length: 2000 }, (_, i) => echo(i))); 0"), 2),
    "20 MB host calls": (cell("(await echo('x'.repeat(2e7))).length"), 2),
    "50,000-row host calls": (cell("(await echo(rows)).length"), 2),
    "file calls": (cell("for (let i = 0; i < 2000; i++) fs.writeFileSync('f', `${i}`)"), 2),
    "20 MB file calls": (cell("fs.writeFileSync('f', `${n++}`.padEnd(2e7)); fs.readFileSync('f').length"), 2),
    "1 MB results": (cell("'x'.repeat(1e6)"), 2),
    "20 MB results": (cell("'x'.repeat(2e7)"), 2),
    "20 MB random results": (cell("require('crypto').randomBytes(2e7)"), 2),
    "50,000-row results": (cell("rows"), 2),
    "50,000-row results as nodes": (as_nodes, 2),
    "history pages": (history, 2),
    "client's stats": (lambda ws: ws.fs.stat("."), 2000),
    "client's 20 MB files": (transfer, 2),
    "client's 10,000 files": (small_files, 2),
}


def make_noise(socket, name, begun, done):
    work, depth = LOADS[name]

    async def echo(value):
        return value

    async def repeat(workspace):
        while True:
            error = getattr(await work(workspace), "error", None)
            assert error is None or name in ("spinning", "failing cells"), error
            done.value += 1

    async def main():
        async with computerd.connect(socket) as client:
            workspace = client.workspace("noisy")
            await workspace.provide("ws:echo", {"echo": echo})
            await workspace.repl().eval(SETUP)
            begun.set()
            await asyncio.gather(*(repeat(workspace) for _ in range(depth)))

    asyncio.run(main())


async def sample(repl, seconds):
    """The median, the 99th percentile and the longest, in milliseconds."""
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        started = time.perf_counter()
        assert (await repl.eval("1 + 1")).value == 2
        times.append((time.perf_counter() - started) * 1000)
        await asyncio.sleep(0.002)
    return statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[98], max(times)


async def measure(daemon, chosen, seconds):
    processes = multiprocessing.get_context("spawn")
    async with daemon.connect() as client:
        repl = client.workspace("quiet").repl()
        await sample(repl, 0.2)
        quiet = await sample(repl, 3 * seconds)

        def show(name, figures, rate):
            times = " | ".join(f"{each:.1f}" for each in figures)
            print(f"| {name} | {times} | {figures[1] / quiet[1]:.1f}x | {rate} |", flush=True)

        print("| The neighbour | p50, ms | p99, ms | Longest, ms | p99 against none | Its rate, per s |")
        show("none", quiet, "")
        for name in chosen:
            begun, done = processes.Event(), processes.Value("i", 0, lock=False)
            neighbour = processes.Process(target=make_noise, args=(daemon.socket, name, begun, done))
            neighbour.start()
            assert begun.wait(60)
            show(name, await sample(repl, seconds), f"{done.value / seconds:.1f}")
            assert neighbour.is_alive()
            neighbour.kill()
            await client.workspace("noisy").repl().cancel()
            await client.workspace("noisy").delete()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("words", nargs="*", default=[""])
    options = parser.parse_args()
    running = Daemon().start()
    try:
        loads = [name for name in LOADS if any(word in name for word in options.words)]
        asyncio.run(measure(running, loads, options.seconds))
    finally:
        running.remove()
