"""What one row of the benchmark is: a measurement, its rivals, and its targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from bench.ours.daemon import Daemon
from bench.sampling import Samples

Measurement = Callable[[Daemon], Samples]


@dataclass(frozen=True)
class Rival:
    side: str  # a peer, "floor", or "computerd" for another workload
    name: str
    target: float | None = None  # the least that its time over ours should be


@dataclass(frozen=True)
class Limit:
    """A target that needs no rival."""

    figure: Literal["median", "p99"]
    under: float


@dataclass(frozen=True)
class Workload:
    group: str
    title: str
    measure: Measurement
    rivals: tuple[Rival, ...]
    unit: str
    limit: Limit | None
