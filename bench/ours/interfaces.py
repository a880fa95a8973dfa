"""The ways in besides the Python client: the raw schema, the command line and MCP."""

import itertools
import json
import subprocess
import time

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


async def mcp(daemon: Daemon) -> Samples:
    """As bare JSON-RPC lines, so that no client library's time is counted."""
    workspace = daemon.new_workspace()
    repl = await daemon.session(workspace=workspace)
    command = [COMMAND, "mcp", f"--socket={daemon.socket}", "-w", workspace.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        requests, answers = server.stdin, server.stdout
        assert requests and answers

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=requests, flush=True)

        def evaluate(number: int) -> object:
            arguments = {"code": distinct("x += 1"), "session": repl.name}
            send(id=number, method="tools/call", params={"name": "eval", "arguments": arguments})
            while (answer := json.loads(answers.readline())).get("id") != number:
                pass
            return answer["result"]["content"][0]["text"]

        about = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about}
        send(id=0, method="initialize", params=hello)
        answers.readline()
        send(method="notifications/initialized")
        for x in itertools.count(1):
            yield timed(evaluate, x, wanted=f"=> {x}")
