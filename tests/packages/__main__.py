"""Calls the hundred npm packages of docs/packages.md beside Node: `make packages [ARGS="NAME..."]`."""

import asyncio
import sys
import time

from tests.daemons import Daemon
from tests.packages import comparison
from tests.packages.server import serving

MOST_THAT_MAY_FAIL = 10


def verdict(ours, nodes):
    if ours.error is not None:
        return "fails", " ".join(ours.error.split())[:240]
    if ours != nodes:
        return "DIFFERS", f"{ours.value!s:.100}, but Node gives {nodes.error or nodes.value!s:.100}"
    return "agrees", ""


async def compare(daemon, node_modules, calls, server):
    """Prints a row for each package, and returns how many agree."""
    agreeing = 0
    async with daemon.connect() as client:
        for number, (name, call) in enumerate(sorted(calls.items())):
            nodes = await asyncio.to_thread(comparison.in_node, node_modules, call, server)
            started = time.monotonic()
            ours = await comparison.in_guest(
                client.workspace(comparison.WORKSPACE).repl(f"s{number}"), call, server
            )
            word, detail = verdict(ours, nodes)
            agreeing += word == "agrees"
            print(f"{name:<20}{word:<8}{time.monotonic() - started:5.1f} s  {detail}".rstrip(), flush=True)
    return agreeing


def main(names):
    calls = comparison.calls()
    if unknown := set(names) - set(calls):
        sys.exit(f"Not among the packages: {', '.join(sorted(unknown))}")
    calls = {name: calls[name] for name in names or calls}
    print("Installing the packages, and copying them into a workspace", file=sys.stderr)
    node_modules = comparison.install()
    with serving() as server:
        daemon = Daemon(comparison.granting(server)).start()
        try:
            comparison.put(daemon, node_modules)
            agreeing = asyncio.run(compare(daemon, node_modules, calls, server))
        finally:
            daemon.remove()
    print(f"{agreeing} of {len(calls)} agree with Node")
    return int(len(calls) - agreeing > (0 if names else MOST_THAT_MAY_FAIL))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
