"""Measure computerd beside the floor (a SQLite commit, a bare pycapnp round trip, the bare engine), and
with --peers beside @cloudflare/computer, just-bash, langchain-quickjs and pydantic-monty.

Each workload gets a new daemon with default settings: the sandbox is on, and every reply waits for its
commit. Times are wall time at the Python client, on plain asyncio. No two evals have the same source,
and every result is checked. After a warm-up, the sides of a row take five turns each, so that they meet
the same noise; three, if single samples take seconds. All keep their data in the cache folder, which
should be on a real disk.

Host calls, files, loops and computation are net: the median of a trivial eval, sampled alternately, is
taken off. A ratio is the other side's median over computerd's, so higher is better. Below 100 samples
the p99 is the maximum. Syncs are counted only if strace is installed.

The cluster's groups need PostgreSQL and SeaweedFS (`make seaweedfs`). PostgreSQL syncs, under /var/tmp.
"""

import asyncio
import contextlib
import json
import os
from pathlib import Path

import click

from bench import peers, report, runner
from bench.workloads import ONLY_A_RIVAL, WORKLOADS

GROUPS = {
    group: [name for name, workload in WORKLOADS.items() if workload.group == group]
    for group in dict.fromkeys(workload.group for workload in WORKLOADS.values())
    if group != ONLY_A_RIVAL
}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "computerd-bench"
EPILOG = "NAMES are workloads or groups of them; the default is all.\n\n" + "\n\n".join(
    f"{group}: {' '.join(names)}" for group, names in GROUPS.items()
)


@click.command(help=__doc__, epilog=EPILOG)
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *WORKLOADS]), metavar="[NAMES]...")
@click.option("--peers", "with_peers", is_flag=True, help="Install the peers if need be, and measure them.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of a table.")
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    default=0.75,
    show_default=True,
    help="How long to sample each side of a workload.",
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=CACHE,
    help="Where peers and data go.  [default: ~/.cache/computerd-bench]",
)
def main(names: tuple[str, ...], with_peers: bool, as_json: bool, seconds: float, cache: Path) -> None:
    chosen = list(dict.fromkeys(each for name in names or GROUPS for each in GROUPS.get(name, [name])))
    cache.mkdir(parents=True, exist_ok=True)
    asyncio.run(_run(chosen, with_peers, as_json, seconds, cache))


async def _run(names: list[str], with_peers: bool, as_json: bool, seconds: float, cache: Path) -> None:
    machine = report.machine(cache)
    sides = {rival.side for name in names for rival in WORKLOADS[name].rivals} if with_peers else set()
    records = []
    async with contextlib.AsyncExitStack() as stack:
        running = {
            name: await stack.enter_async_context(peers.running(name, cache))
            for name in peers.PINS
            if name in sides
        }
        machine |= {name: peers.PINS[name][0] for name in running}
        if not as_json:
            click.echo(report.HEADER)
        for name in names:
            measured = await runner.measure(name, running, cache, seconds)
            records.append(report.record(measured))
            if not as_json:
                click.echo(report.rows(measured))
    if as_json:
        click.echo(json.dumps({"machine": machine, "workloads": records}, indent=2))
    else:
        click.echo("\n" + "; ".join(f"{key}: {value}" for key, value in machine.items()))


main(prog_name="python -m bench")
