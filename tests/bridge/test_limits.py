"""Each of the bridge's limits, on both sides of its boundary."""

import contextlib
import socket

import pytest

from computerd import rpc
from computerd.calls.bridge import Bridge
from computerd.calls.grants import Grants
from computerd.calls.journal import AttemptJournal
from computerd.calls.waiting import WaitingCalls
from computerd.config import Limits
from computerd.hosts.module import PythonModule
from computerd.protocol import records, values
from computerd.store.attempts import AttemptRecord
from computerd.store.database import Database
from tests.bridge import tools
from tests.daemons import Daemon

CONFIG = """
[limits]
max_payload_bytes = 1024
max_request_bytes = 4096
max_response_bytes = 3000
max_calls = 50
max_concurrent_calls = 4
"""


@pytest.fixture(scope="module")
def daemon():
    limited = Daemon(CONFIG).start()
    yield limited
    limited.remove()


@pytest.fixture(autouse=True)
async def tools_in_scope(ws, js):
    await ws.provide("ws:t", tools.functions | {"sink": lambda *_: None})
    await js("import * as t from 'ws:t'; const code = p => p.then(() => 'ok', e => e.code)")


@pytest.mark.parametrize(
    ("fits", "too_large"),
    [  # the list of arguments counts 8
        ("'x'.repeat(1016)", "'x'.repeat(1017)"),
        ("'é'.repeat(508)", "'é'.repeat(508) + 'x'"),
        ("new Uint8Array(1016)", "new Uint8Array(1017)"),
        ("Array(126).fill(0.5)", "Array(127).fill(0.5)"),
        ("Array(1008).fill('')", "Array(1009).fill('')"),
        ("{['k'.repeat(1000)]: null}", "{['k'.repeat(1001)]: null}"),
        ("0", "new Uint8Array(1e7)"),
        ("0", "Array(1e9)"),
    ],
)
async def test_one_request(js, fits, too_large):
    assert await js(f"[await code(t.sink({fits})), await code(t.sink({too_large}))]") == [
        "ok",
        "ERR_MAX_PAYLOAD_BYTES",
    ]


async def test_a_900_byte_write_fits(js):
    cell = "const fs = require('fs/promises'); await fs.writeFile('f', new Uint8Array(900)); fs.readFile('f')"
    assert await js(cell) == bytes(900)


@pytest.mark.parametrize(("fits", "too_large"), [("1024", "1025"), ("0, 1016", "0, 1017")])
async def test_one_response(js, fits, too_large):
    assert await js(f"[await code(t.text({fits})), await code(t.text({too_large}))]") == [
        "ok",
        "ERR_MAX_PAYLOAD_BYTES",
    ]


async def test_an_error_keeps_code_and_path_only_while_it_fits(ws, js):
    async def fail(size):
        await tools.fail("m" * size, "CODE", "/path")

    await ws.provide("ws:e", {"fail": fail})
    fields = "require('ws:e').fail({}).catch(e => [e.message.length, e.code, e.path])"
    assert await js(fields.format(1015)) == [1015, "CODE", "/path"]
    assert await js(fields.format(1016)) == [1016, None, None]
    assert await js(fields.format(5000)) == [1024, None, None]


async def test_all_requests_of_a_cell(js):
    cell = "for (let i = 0; i < 4; i++) await t.sink('x'.repeat({})); code(t.sink())"
    assert await js(cell.format(1014)) == "ok"
    assert await js(cell.format(1015)) == "ERR_MAX_REQUEST_BYTES"


async def test_all_responses_of_a_cell_with_errors(js):
    cell = "await t.text(1000); await t.text(1000); await code(t.fail('m'.repeat(500))); code(t.text({}))"
    assert await js(cell.format(500)) == "ok"
    assert await js(cell.format(501)) == "ERR_MAX_RESPONSE_BYTES"


async def test_all_calls_of_a_cell(repl):
    assert (await repl.eval("for (let i = 0; i < 50; i++) await t.sink()")).error is None
    error = (await repl.eval("for (let i = 0; i < 51; i++) await t.sink()")).error
    assert (error.kind, error.code) == ("limit", "ERR_MAX_CALLS")


async def test_the_guest_queues_calls_beyond_the_concurrency_limit(js):
    assert max(await js("Promise.all(Array.from({length: 40}, () => t.overlap()))")) == 4


async def test_a_refusal_replays_under_other_limits(start_daemon):
    daemon = start_daemon(CONFIG)
    cell = """const write = data => require('fs/promises').writeFile('f', data).catch(e => e.code);
              const seen = [await write('x'.repeat(1020)), await write('x'.repeat(9999))];
              Array(999).fill(seen)"""
    async with daemon.connect() as client:
        assert (await client.workspace("w").repl().eval(cell)).results
    daemon.config_file.write_text("")
    async with daemon.restart().connect() as client:
        result = await client.workspace("w").repl().eval("[...seen, await write('x'.repeat(9999))]")
        assert result.value == ["ERR_MAX_PAYLOAD_BYTES", "ERR_MAX_PAYLOAD_BYTES", None]


@contextlib.asynccontextmanager
async def bare_bridge(path, stops):
    """What an isolate that has been taken over would hold."""
    database = Database(path, None, lambda _: None, 1 << 40)
    grants = Grants("w", False, {"ws:t": PythonModule(tools.functions)}, {}, containers=None)
    journal = AttemptJournal(
        database, 0, Limits(), AttemptRecord("token", "cell", "main", 1, "", 0), None, list
    )
    waiting = WaitingCalls(journal.attempt, Limits())
    bridge = Bridge(grants, Limits(max_concurrent_calls=2), journal, waiting, lambda: None, stops.append)
    ours, theirs = socket.socketpair()
    server = rpc.Connection(theirs, bootstrap=bridge, max_message_bytes=1 << 20)
    client = rpc.Connection(ours, max_message_bytes=1 << 20)

    async def exchange(calls):
        encoded = calls if isinstance(calls, bytes) else records.encode(calls)
        answer = await rpc.ask(client.remote("isolate.Bridge"), "bridge", "exchange", {"calls": encoded})
        return records.decode_replies(answer["replies"])

    yield exchange, bridge
    await bridge.drain([])
    client.close()
    server.close()
    await database.close()


async def test_the_bridge_trusts_nothing(tmp_path):
    stops, slow = [], values.pack([60])
    async with bare_bridge(tmp_path / "w.db", stops) as (exchange, bridge):
        malformed = [b"", b"\xc1", values.pack("text"), values.pack([values.bigint(1)]), b"\x91\x81\x90\x01"]
        replies = await exchange([records.Call(seq, "ws:t#echo", args) for seq, args in enumerate(malformed)])
        assert [reply.error.name for reply in replies] == ["TypeError"] * 5
        [refused] = await exchange([records.Call(seq, "ws:t#late", slow) for seq in (5, 6, 7)])
        assert (refused.seq, refused.error.code) == (7, "ERR_MAX_CONCURRENT_CALLS")
        await bridge.drain([])
        await exchange([records.Call(8, "fs.mkdir", values.pack(["late"]))])
        assert bridge.last_seq == 7 and not stops
    for garbage in b"\xff", [records.Call(0, "fs.stat", slow)] * 2:
        async with bare_bridge(tmp_path / "w.db", stops) as (exchange, _):
            await exchange(garbage)
            assert stops.pop().kind == "crashed"


async def test_one_result(repl):
    assert (await repl.eval("'x'.repeat(1024)")).value == "x" * 1024
    result = await repl.eval("'x'.repeat(1025)")
    assert (result.value, result.error, len(result.results)) == (None, None, 1)


async def test_one_thrown_error(repl):
    assert (await repl.eval("throw new Error('é'.repeat(512))")).error.message == "é" * 512
    error = (await repl.eval("throw new Error('é'.repeat(513))")).error
    assert error.message == "é" * 255 + "…" + "é" * 255
    assert len(error.stack.encode()) <= 1024
    assert error.line == 1


async def test_an_import_does_not_use_up_a_cells_calls(js):
    assert await js("import {sink} from 'ws:t'; for (let i = 0; i < 50; i++) await sink(); 1") == 1
