"""A peer's process: `python -m bench.peers.serve NAME`, in its folder, answers one JSON line with another."""

import contextlib
import importlib
import json
import sys
import time
from pathlib import Path

from bench.sampling import PeerSamples, Sample


def take(samples: PeerSamples, seconds: float) -> list[Sample]:
    """Sample for this long, and at least once."""
    end = time.monotonic() + seconds
    taken = [next(samples)]
    while time.monotonic() < end:
        taken.append(next(samples))
    return taken


def main(peer: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    measurements = importlib.import_module(f"bench.peers.{peer}").MEASUREMENTS
    with contextlib.ExitStack() as current:
        for line in sys.stdin:
            answer = None
            match json.loads(line):
                case "begin", name, folder:
                    samples = current.enter_context(contextlib.closing(measurements[name](Path(folder))))
                case "take", seconds:
                    answer = take(samples, seconds)
                case ["end"]:
                    current.close()
            print(json.dumps(answer), file=answers, flush=True)


main(sys.argv[1])
