"""Measures a workload and its rivals in alternating turns."""

import contextlib
import math
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench import floor
from bench.ours.daemon import Daemon
from bench.peers import Peer
from bench.row import Rival, Workload
from bench.sampling import Sample, Samples
from bench.workloads import WORKLOADS

TURNS, FEWEST_TURNS = 5, 3
SLOW_SECONDS = 5  # a row whose samples have overrun its turns by this much makes do with the fewest
Turn = Callable[[float], Awaitable[list[Sample]]]


@dataclass(frozen=True)
class Figures:
    median: float
    p99: float  # the maximum, below 100 samples
    samples: int

    @classmethod
    def of(cls, samples: list[Sample]) -> "Figures":
        pairs = [(each, 0.0) if isinstance(each, int | float) else each for each in samples]
        baseline = statistics.median(baseline for _, baseline in pairs)
        ordered = sorted(figure - baseline for figure, _ in pairs)
        return cls(statistics.median(ordered), ordered[math.ceil(len(ordered) * 0.99) - 1], len(ordered))


@dataclass(frozen=True)
class Measured:
    name: str
    workload: Workload
    ours: Figures
    rivals: dict[Rival, Figures]  # those that ran


async def measure(name: str, peers: Mapping[str, Peer], cache: Path, seconds: float) -> Measured:
    workload = WORKLOADS[name]
    rivals = [rival for rival in workload.rivals if rival.side in ("computerd", "floor", *peers)]
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="data-", dir=cache)))
        sides = [await _ours(workload, folder, stack)]
        for rival in rivals:
            if rival.side == "computerd":
                sides.append(await _ours(WORKLOADS[rival.name], folder, stack))
            elif rival.side == "floor":
                sides.append(_turns_of(floor.MEASUREMENTS[rival.name](folder), stack))
            else:
                sides.append(await stack.enter_async_context(peers[rival.side].measuring(rival.name, folder)))
        for turn in sides:
            await turn(seconds / TURNS)  # to set up and warm up
        samples: list[list[Sample]] = [[] for _ in sides]
        too_late = time.monotonic() + seconds * len(sides) + SLOW_SECONDS
        for number in range(TURNS):
            if number >= FEWEST_TURNS and time.monotonic() > too_late:
                break
            for turn, taken in zip(sides, samples, strict=True):
                taken += await turn(seconds / TURNS)
    ours, *others = map(Figures.of, samples)
    return Measured(name, workload, ours, dict(zip(rivals, others, strict=True)))


async def _ours(workload: Workload, folder: Path, stack: contextlib.AsyncExitStack) -> Turn:
    daemon = Daemon(folder)
    stack.push_async_callback(daemon.stop)
    await daemon.start()
    return _turns_of(workload.measure(daemon), stack)


def _turns_of(samples: Samples, stack: contextlib.AsyncExitStack) -> Turn:
    stack.push_async_callback(samples.aclose)

    async def turn(seconds: float) -> list[Sample]:
        start = time.monotonic()
        taken = [await anext(samples)]
        while time.monotonic() - start < seconds:
            taken.append(await anext(samples))
        return taken

    return turn
