"""The ways in besides the Python client: the raw schema, the command line and MCP."""

import contextlib
import itertools
import json
import subprocess
import tempfile
import time
from typing import Any

import capnp

from bench.ours.daemon import COMMAND, ROOT, Daemon, run
from bench.sampling import Samples, check, distinct, ms_since, timed

ROWS = 10_000
MAKE_ROWS = f"""
const rows = Array.from({{ length: {ROWS} }}, (_, id) => ({{ id, name: `row ${{id}}`, price: id / 4 }}));
"""


async def rows_packed(daemon: Daemon) -> Samples:
    repl = await daemon.session(MAKE_ROWS)
    rows = [{"id": number, "name": f"row {number}", "price": number / 4} for number in range(ROWS)]
    while True:
        yield await run(repl, "rows", rows)


async def rows_as_nodes(daemon: Daemon) -> Samples:
    """Until the reply has arrived. Nodes are read in place, so there is nothing to decode."""
    workspace = daemon.new_workspace()
    session = await daemon.session(MAKE_ROWS, workspace)
    schema = capnp.SchemaParser().load(str(ROOT / "schemas/computer.capnp"))
    stream = await capnp.AsyncIoStream.create_unix_connection(str(daemon.socket))
    connection = capnp.TwoPartyClient(stream)
    try:
        computer = connection.bootstrap().cast_as(schema.Computer)
        repl = computer.workspace(workspace.name).workspace.repl(session.name).repl
        while True:
            start = time.perf_counter()
            nodes = (await repl.eval(distinct("rows"))).outcome.value.nodes
            elapsed = ms_since(start)
            check((len(nodes), nodes[len(nodes) - 1].number), (1 + 7 * ROWS, (ROWS - 1) / 4))
            yield elapsed
    finally:
        connection.close()
        stream.close()


async def command_line(daemon: Daemon) -> Samples:
    """From the start of the process to its exit."""
    workspace = daemon.new_workspace()
    repl = await daemon.session(workspace=workspace)
    command = [COMMAND, "eval", f"--socket={daemon.socket}", "-w", workspace.name, "-s", repl.name]
    for x in itertools.count(1):
        yield timed(subprocess.check_output, [*command, distinct("x += 1")], wanted=b"%d\n" % x)


class _McpProcess:
    """`computerd mcp`, spoken to in bare JSON-RPC lines, so that no client library's time is counted."""

    def __init__(self, *options: str, env: dict[str, str] | None = None) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [COMMAND, "mcp", *options], stdin=pipe, stdout=pipe, text=True, env=env
        )
        self._ids = itertools.count()
        about = {"name": "bench", "version": "1"}
        self._ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        self._send(method="notifications/initialized")
        self._ask("tools/list")

    def evaluate(self, code: str) -> object:
        return self._ask("tools/call", name="eval", arguments={"code": distinct(code)})["content"][0]["text"]

    def close(self) -> None:
        self._process.communicate()

    def _send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)

    def _ask(self, method: str, **params: object) -> Any:
        self._send(id=(number := next(self._ids)), method=method, params=params)
        answers = map(json.loads, self._process.stdout or ())
        return next(answer for answer in answers if answer.get("id") == number)["result"]


async def mcp(daemon: Daemon) -> Samples:
    workspace = daemon.new_workspace()
    repl = await daemon.session(workspace=workspace)
    options = f"--socket={daemon.socket}", "-w", workspace.name, "-s", repl.name
    with contextlib.closing(_McpProcess(*options)) as server:
        for x in itertools.count(1):
            yield timed(server.evaluate, "x += 1", wanted=f"=> {x}")


def _first_mcp_answer(*options: str, env: dict[str, str] | None = None) -> float:
    """From the start of the process, through the handshake and the list of tools, to a cell's value."""
    start = time.perf_counter()
    with contextlib.closing(_McpProcess(*options, env=env)) as server:
        check(server.evaluate("6 * 7"), "=> 42")
        return ms_since(start)


async def mcp_start(daemon: Daemon) -> Samples:
    while True:
        yield _first_mcp_answer(f"--socket={daemon.socket}", "-w", daemon.new_workspace().name)


async def mcp_start_with_daemon(daemon: Daemon) -> Samples:
    """Each sample has an empty home folder, so the command starts a daemon too."""
    while True:
        env = {"HOME": tempfile.mkdtemp(dir=daemon.folder)}
        try:
            elapsed = _first_mcp_answer(env=env)
        finally:
            subprocess.run([COMMAND, "stop"], env=env)
        yield elapsed
