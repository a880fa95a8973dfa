"""Prints the figures in docs/mcp.md: `python -m tests.mcp_tests.measure`."""

import asyncio
import json
import statistics
import sys
import time
from pathlib import Path

import mcp

from tests.daemons import COMMAND, Daemon

SERVER = [sys.executable, str(Path(__file__).with_name("tool_server.py"))]


async def report(label, work, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        await work()
        seconds.append(time.perf_counter() - start)
    print(f"{label}: {statistics.median(seconds) * 1000:.2f} ms")


async def measure(daemon):
    command = mcp.StdioServerParameters(command=COMMAND, args=["mcp", "--socket", daemon.socket])

    async def start():
        async with mcp.Client(command) as client:
            await client.list_tools()

    async def cell(code):
        assert not (await repl.eval(code)).error

    await report("start, list the tools and exit", start, 7)
    async with mcp.Client(command) as client, daemon.connect() as direct:
        repl = direct.workspace().repl("direct")
        await report("1 + 1 through MCP", lambda: client.call_tool("eval", {"code": "1 + 1"}), 1000)
        await report("1 + 1 through the Python client", lambda: cell("1 + 1"), 1000)
        await cell('import { echo } from "ws:tools"')
        await report(
            "1,000 tool calls in turn", lambda: cell("for (let n = 0; n < 1000; n++) await echo({n})"), 5
        )
        at_once = "await Promise.all(Array.from({length: 1000}, (_, n) => echo({n})))"
        await report("1,000 tool calls at once", lambda: cell(at_once), 5)


if __name__ == "__main__":
    daemon = Daemon(f'[modules."ws:tools"]\nmcp = {json.dumps(SERVER)}\nenv.JOURNAL = "/dev/null"').start()
    try:
        asyncio.run(measure(daemon))
    finally:
        daemon.remove()
