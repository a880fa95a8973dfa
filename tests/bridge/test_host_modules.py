"""Host modules behave alike, whether the configuration names them or a client provides them."""

import asyncio
import threading

import pytest

from computerd import ComputerdError, Disconnected
from tests.bridge import tools
from tests.daemons import ROOT, Daemon
from tests.production.promises import heard

CONFIG = """
[limits]
call_timeout_ms = 20_000
[modules]
"ws:configured" = { python = "tests.bridge.tools:functions" }
"""
CAUGHT = ".then(() => 'no error', e => [e instanceof Error, e.message, e.code, e.path])"


@pytest.fixture(scope="module")
def daemon():
    configured = Daemon(CONFIG, {"PYTHONPATH": str(ROOT)}).start()
    yield configured
    configured.remove()


@pytest.fixture(params=["configured", "provided"])
async def module(request, ws, js):
    await ws.provide("ws:provided", tools.functions)
    await js(f"import * as t from 'ws:{request.param}'; await t.take_events()")
    return f"ws:{request.param}"


async def test_values_cross_as_json_would_leave_them_and_bytes_as_bytes(module, js):
    sent = "{a: undefined, b: [undefined, NaN, -0], c: new Uint16Array([258]),"
    sent += " '\\ud800': 2 ** 53 - 1}, undefined"
    assert await js(f"t.echo({sent})") == [{"b": [None, None, 0], "c": b"\2\1", "\ud800": 2**53 - 1}, None]
    proto = "const [o] = await t.echo({['__proto__']: {x: new Uint8Array(1)}}); [Object.keys(o), o.x]"
    assert await js(proto) == [["__proto__"], None]
    assert await js("Promise.all([t.odd('nan'), t.odd('keys'), t.echo(1e300, 2 ** 60)])") == [
        [None],
        {"1": 2},
        [1e300, 2**60],
    ]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("t.echo(() => 1)", "a function"),
        ("t.echo([new Date])", "an instance of Date"),
        ("t.echo({p: new (class Point {})})", "an instance of Point"),
        ("t.echo(1n)", "a BigInt"),
        ("t.echo((o => (o.o = o))({}))", "a cycle"),
        ("t.odd('cycle')", "a cycle"),
        ("t.odd('object')", "an instance of object"),
        ("t.odd('set')", "an instance of set"),
        ("t.odd('huge')", "beyond 2**53"),
    ],
)
async def test_what_is_not_plain_data_is_refused(module, js, call, words):
    _, message, code, _ = await js(call + CAUGHT)
    assert words in message and code == "ERR_NOT_PLAIN_DATA"


async def test_errors_are_rebuilt_and_point_at_the_call(module, repl, js):
    assert await js(f"t.fail('no', 'E_NO', '/p'){CAUGHT}") == [True, "no", "E_NO", "/p"]
    assert await js(f"t.crash(){CAUGHT}") == [True, "KeyError: 'missing'", None, None]
    error = (await repl.eval("1;\nawait t.fail('no', 'E_NO')")).error
    assert (error.kind, error.line, error.code) == ("exception", 2, "E_NO")


async def test_a_function_knows_its_call(module, js):
    one, two = await js("[await t.whoami(), await t.whoami()]")
    assert len({one["id"], two["id"], (await js("t.whoami()"))["id"]}) == 3
    assert 0 < one["left"] <= 20


async def test_the_deadline_aborts_the_function(module, ws, js):
    await ws.grant(limits={"call_timeout_ms": 400})
    errors = await js(f"Promise.all([t.late(60){CAUGHT}, t.late_blocking(5){CAUGHT}])")
    assert [error[2] for error in errors] == ["ETIMEDOUT"] * 2
    events = []
    async with asyncio.timeout(30):
        while len(events) < 2:
            events += await js("t.take_events()")
    assert events == ["aborted"] * 2


async def test_plain_functions_that_block_run_side_by_side(ws, js):
    await ws.provide("ws:crowd", {"wait": threading.Barrier(12, timeout=20).wait})
    places = await js('Promise.all(Array.from({ length: 12 }, () => require("ws:crowd").wait()))')
    assert sorted(places) == list(range(12))


async def test_a_cell_ends_only_after_its_calls(module, repl, js):
    await js("t.late(0.05); 0")
    assert await js("t.take_events()") == ["landed"]
    assert (await repl.eval("t.late(0.05); await t.echo(); null.x")).error.kind == "exception"
    assert await js("t.take_events()") == ["landed"]
    assert (await repl.eval("await t.late(0.5)", timeout_ms=200)).error.kind == "timeout"
    assert await js("t.take_events()") == ["aborted"]


async def test_a_generator_is_pulled_item_by_item_and_closed(module, ws, js):
    assert await js("const got = []; for await (const b of t.count(9)) if (got.push(b) == 2) break; got") == [
        b"\0",
        b"\1",
    ]
    assert await js("t.take_events()") == [0, 1, "closed"]
    assert "ran dry" in (await js(f"Array.fromAsync(t.count(1)){CAUGHT}"))[1]
    assert await js("Array.fromAsync(t.letters())") == ["a", "b"]
    await js("await t.take_events(); const open = t.count(9); await open.next()")
    assert await js("t.take_events()") == [0, "closed"]
    assert (await js(f"open.next(){CAUGHT}"))[2] == "ERR_STREAM_CLOSED"
    assert [verdict.error for verdict in await ws.verify()] == [None]
    assert await js("t.take_events()") == []


async def test_evaluating_in_its_own_workspace_is_an_error_not_a_deadlock(module, daemon, ws, js):
    def inner(workspace, code):
        return f"require('ws:configured').eval_in({daemon.socket!r}, {workspace!r}, {code!r})"

    assert await js(f"t.eval_in({daemon.socket!r}, {ws.name!r}, '1')") == "busy"
    assert await js(f"t.eval_in({daemon.socket!r}, 'elsewhere', '1')") == 1
    assert await js(f"t.eval_in({daemon.socket!r}, 'elsewhere', {inner(ws.name, '1')!r})") == "busy"


async def test_the_offer_describes_functions(module, ws):
    echo = (await ws.describe()).host_modules[module][0]
    assert (echo.name, echo.signature, echo.doc, echo.yields) == (
        "echo",
        "(*args)",
        "Return the arguments.",
        False,
    )


async def test_a_provider_cannot_replace_a_configured_module_or_reach_another_workspace(client, ws):
    for name in "ws:configured", "node:fs":
        with pytest.raises(ComputerdError):
            await ws.provide(name, {"f": abs})
    await ws.provide("ws:mine", {"f": abs})
    assert (await client.workspace("elsewhere").repl().eval("import {f} from 'ws:mine'")).error


async def test_a_session_replays_without_its_provider_and_a_crash_never_sends_twice(start_daemon):
    daemon, outbox, sent = start_daemon(), [], asyncio.Event()

    async def send(text):
        outbox.append(text)
        if text == "second":
            sent.set()
            await asyncio.sleep(60)
        return "r" * 5000

    cut_off = "require('fs').appendFileSync('log', 'x'); await send('second')"
    async with daemon.connect() as client:
        ws = client.workspace("w")
        await ws.provide("ws:mail", {"send": send})
        await ws.repl().eval("import {send} from 'ws:mail'; const receipt = await send('first')")
        running = asyncio.create_task(ws.repl().eval(cut_off, request_id="r"))
        await sent.wait()
        daemon.kill()
        with pytest.raises(Disconnected):
            await running
    async with daemon.start().connect() as client:
        ws = client.workspace("w")
        assert (await ws.repl().eval("[receipt.length, require('fs').readFileSync('log')]")).value == [
            5000,
            b"x",
        ]
        assert "provider has gone" in (await ws.repl().eval("await send('third')")).error.message
        await ws.provide("ws:mail", {"send": send})
        error = (await ws.repl().eval(cut_off, request_id="r")).error
        assert error.kind == "interrupted" and 'ws:mail#send("second")' in error.message
    assert outbox == ["first", "second"]


async def test_a_script_gets_its_input_and_no_session(module, ws):
    script = (
        f"import {{echo}} from '{module}'; export default async x => [typeof t, ...await echo(x.n * 2, x.b)]"
    )
    result = await ws.exec(script, input={"n": 21, "b": b"\0"})
    assert (result.value, result.execution_count) == (["undefined", 42, b"\0"], 0)
    assert (await ws.exec("globalThis.left = 1; export default x => x === undefined")).value is True
    assert (await ws.exec("export default typeof left")).value == "undefined"
    thrown = (await ws.exec("export default () => {\n null.x }")).error
    assert (thrown.kind, thrown.line) == ("exception", 2)
    broken = (await ws.exec("\nexport default (")).error
    assert (broken.kind, broken.line) == ("syntax", 2)
    assert (await ws.exec("for (;;);", timeout_ms=100)).error.kind == "timeout"
    assert [each.name for each in await ws.sessions()] == ["main"]


async def test_a_read_only_workspace_changes_nothing(module, ws, js):
    await js("require('fs').writeFileSync('f', 'kept')")
    narrow = ws.read_only()
    before = await ws.repl().history()
    for change in (
        narrow.repl().eval("1"), narrow.repl().fork("x"), narrow.repl().reset(), narrow.repl().delete(),
        narrow.delete(), narrow.provide("ws:x", {}), narrow.read_only().repl().restore(),
    ):  # fmt: skip
        with pytest.raises(ComputerdError, match="read-only"):
            await change
    script = "import fs from 'fs'; export default () => "
    assert (await narrow.exec(script + "fs.readFileSync('f', 'utf8')")).value == "kept"
    assert (await narrow.exec(script + "fs.rmSync('f')")).error.code == "EROFS"
    assert (
        await narrow.exec(f"import {{echo}} from '{module}'; await echo()")
    ).error.code == "ERR_ACCESS_DENIED"
    assert await narrow.repl().history() == before


async def test_a_host_function_keeps_its_workspace_while_that_waits_to_be_deleted(client):
    ws, called, deleting = client.workspace("deleted under a call"), asyncio.Event(), asyncio.Event()

    async def copy():
        called.set()
        await deleting.wait()
        await ws.fs.write_file("copy", await ws.fs.read_file("large"))
        return [(await ws.fs.stat("copy")).size, (await ws.repl("other").eval("1")).error.kind]

    await ws.fs.write_file("large", bytes(3_000_000))
    await ws.provide("ws:files", {"copy": copy})
    cell = asyncio.create_task(ws.repl().eval('import { copy } from "ws:files"; copy()'))
    await called.wait()
    deleted = asyncio.create_task(ws.delete())
    await heard(client)
    deleting.set()
    assert (await cell).value == [3_000_000, "busy"]
    await deleted
    assert ws.name not in [each.name for each in await client.workspaces()]


A, B = b"a" * 2000, b"b" * 70_000


@pytest.mark.parametrize(
    "value",
    [[A, B, A], [A, A], [B, A + B, B, A], {"x": A, "y": [B, A]}, ["\u0145\x07\u0400", A, A[:1024], A]],
)
async def test_repeated_byte_strings_arrive_and_replay(ws, js, value):
    await ws.provide("ws:bytes", {"get": lambda *_: value})
    assert (
        await js("const got = await require('ws:bytes').get(); await require('ws:bytes').get(got)") == value
    )
    assert [each.error for each in await ws.verify()] == [None]
    assert (await ws.calls((await ws.history())[0]))[1].arguments == [value]


AWKWARD = """
import computerd
from computerd.store import payloads

class Unreadable(Exception):
    def __str__(self):
        raise RuntimeError

class Changing(list):
    def __iter__(self):
        raise RuntimeError("cannot be read")

async def fail(how):
    if how == "value":
        return Changing()
    if how == "daemon":
        payloads.split = None
        return bytes(5000)
    raise Unreadable() if how == "text" else computerd.GuestError(7, name="\\ud800", code=7)

functions = {"fail": fail}
"""


async def test_a_fault_in_handling_a_call_settles_it(start_daemon, tmp_path):
    (tmp_path / "awkward.py").write_text(AWKWARD)
    daemon = start_daemon(
        '[modules]\n"ws:t" = { python = "awkward:functions" }', env={"PYTHONPATH": str(tmp_path)}
    )
    async with daemon.connect() as client:
        for how in "text", "fields", "value", "daemon":
            cell = f"require('ws:t').fail('{how}').catch(() => 'settled')"
            assert (await client.workspace().repl().eval(cell, timeout_ms=10_000)).value == "settled", how


async def test_a_deleted_workspace_takes_its_provided_modules_with_it(daemon, ws, js):
    async with daemon.connect() as earlier:
        await earlier.workspace(ws.name).provide("ws:private", {"read": lambda: "theirs"})
        assert await js("require('ws:private').read()") == "theirs"
        await ws.delete()
        assert "ws:private" not in (await ws.describe()).host_modules
        assert (await ws.repl().eval("require('ws:private')")).error.code == "ERR_MODULE_NOT_FOUND"
        await ws.provide("ws:private", {"read": lambda: "ours"})
    assert await js("require('ws:private').read()") == "ours"
