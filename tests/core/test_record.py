"""What a cell or script did is in its result and in the history, whole, and without credentials."""

import datetime
import io
import random
import time
from pathlib import Path

import pytest
from aiohttp import web

from computerd.errors import ComputerdError
from computerd.protocol import credentials

SECRET = "s3cr3t-0123456789"
# Put together, since a cell's source has to be stored.
KEY = "const key = ['s3cr3t', '0123456789'].join('-');"
HOSTILE = {"PYTHONPATH": str(Path(__file__).parent.parent / "production" / "hostile")}


@pytest.fixture
async def origin():
    async def answer(request):
        return web.Response(
            text=str(SECRET in f"{request.headers}"), headers={"set-cookie": "id=kept-private"}
        )

    server = web.ServerRunner(web.Server(answer))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{server.addresses[0][1]}"
    await server.cleanup()


@pytest.fixture
async def echo(ws):
    async def echo(*args):
        return list(args)

    await ws.provide("ws:t", {"echo": echo, "refuse": lambda: {}["stock"]})


async def test_a_failed_cell_says_what_it_did(repl, echo):
    result = await repl.eval("""const fs = require('fs'), t = require('ws:t');
        fs.writeFileSync('a', 'one'); fs.readFileSync('a'); await t.echo(1, 'é'); await t.refuse()""")
    assert [each.target for each in result.calls] == ["fs.writeFile", "ws:t#echo", "ws:t#refuse"]
    assert result.calls[0].arguments[:2] == ["a", b"one"]
    assert [each.preview for each in result.calls[1:]] == [
        'ws:t#echo(1, "é") -> [1, "é"]',
        "ws:t#refuse() failed: KeyError: 'stock'",
    ]
    assert (await repl.history())[0].result.calls == result.calls


async def test_so_does_one_that_is_killed(repl):
    result = await repl.eval("require('fs').mkdirSync('d'); for (;;);", timeout_ms=500)
    assert (result.error.kind, [each.target for each in result.calls]) == ("timeout", ["fs.mkdir"])
    assert "session is as it was" not in result.error.message


@pytest.mark.parametrize("ending", ["", "; null.x"])
@pytest.mark.parametrize("size", [300, 5000, 200_000, 3_000_000])
async def test_arguments_are_whole(ws, repl, echo, size, ending):
    text = random.Random(size).randbytes(size // 2).hex()
    await ws.fs.write_file("text", text.encode())
    result = await repl.eval(
        f"await require('ws:t').echo(require('fs').readFileSync('text', 'utf8'), 7){ending}"
    )
    assert len(result.calls[0].preview) < 500
    [entry] = await repl.history()
    [call] = await ws.calls(entry)
    assert (call.arguments, call.whole) == ([text, 7], True)
    shown = [each.detail for each in entry.effects]
    assert (f'ws:t#echo("{text}", 7)' if size < 1e6 else "1 with shortened arguments") in shown


async def test_every_call_of_many_is_on_record(ws, repl, echo):
    result = await repl.eval(
        "import { echo } from 'ws:t'; await Promise.all(Array.from({ length: 2500 }, (_, i) => echo(i))); 0"
    )
    assert (result.error, len(result.calls), result.calls_dropped) == (None, 1000, 1500)
    assert [each.arguments for each in await ws.calls((await ws.history())[0])] == [[n] for n in range(2500)]


async def test_the_workspaces_history_has_everything_once_and_in_order(ws, echo):
    await ws.repl("a").eval("'early'")
    since = time.time()
    await ws.repl("a").eval("setImmediate(() => require('ws:t').echo('tick')); 0")
    await ws.exec("import fs from 'node:fs'; export default () => fs.writeFileSync('f', 'script')")
    await ws.repl("b").eval("null.x")
    await ws.repl("a").eval("await require('ws:t').echo('cut')")
    await ws.repl("a").fork("copy")
    await ws.repl("copy").eval("'own'")
    await ws.repl(await ws.repl("a").rewind(2)).delete()
    await ws.repl("copy").rewind(1)
    entries = await ws.history(since)
    assert [(each.kind, each.session, [call.target for call in each.result.calls]) for each in entries] == [
        ("cell", "a", []),
        ("script", "", ["fs.writeFile"]),
        ("cell", "b", []),
        ("timers", "a", ["ws:t#echo"]),
        ("cell", "a", ["ws:t#echo"]),
        ("cell", "copy", []),
    ]
    paged, page = [], await ws.history_page(datetime.datetime.fromtimestamp(since), limit=1)
    while paged.extend(page.entries) or page.next:
        page = await ws.history_page(page.next, limit=1)
    assert paged == entries
    for earlier in datetime.timedelta(hours=1), "1h", datetime.date(2020, 1, 1):
        assert (await ws.read_only().history(earlier))[1:] == entries


async def test_a_call_stays_on_record_when_its_cell_is_gone(ws, repl, echo):
    await repl.eval("await require('ws:t').echo('paid')")
    await ws.repl(await repl.reset()).delete()
    [entry] = await ws.history()
    assert "paid" in entry.source and entry.result.calls[0].arguments == ["paid"]
    await repl.delete()
    assert await ws.history() == []


async def test_typos_and_large_writes_do_not_push_out_a_payment(start_daemon):
    async with start_daemon("[limits]\nmax_attempts = 2\nmax_history_bytes = 400_000").connect() as client:
        ws = client.workspace()
        await ws.provide("ws:bank", {"pay": abs})
        await ws.repl().eval("await require('ws:bank').pay(5); null.x")
        for _ in range(10):
            await ws.repl().eval("(")
            await ws.exec(
                "export default () => require('fs').writeFileSync('f', require('crypto').randomBytes(9e4))"
            )
        entries = await ws.history()
        assert (entries[0].result.error.name, entries[0].result.calls[0].preview) == (
            "TypeError",
            "ws:bank#pay(5) -> 5",
        )
        kept = [(await ws.calls(each))[0].whole for each in entries if each.kind == "script"]
        assert kept == [False] * 8 + [True] * 2
        await ws.export_to(copy := io.BytesIO())
        assert copy.tell() < 400_000


CREDENTIALS = [
    "await (await fetch(URL, { headers: { Authorization: `Bearer ${key}` } })).text()",
    "await (await fetch(URL, { method: 'PUT', body: 'x'.repeat(9e3), headers: { 'X-Odd': key } })).text()",
    "await (await fetch(URL, { headers: [['cookie', `id=${key}`]] })).text()",
    "await t.check(`postgres://me:${key}@db/shop`)",
    "await t.check({ url: 'x', headers: { 'Private-Token': key } }, 'y'.repeat(5000))",
    "await t.check(Buffer.from(JSON.stringify({ user: 'me', password: key })))",
    "await t.check({ headers: [{ name: 'X-Odd', value: key }] }, [['Authorization', key]])",
    """await t.check(JSON.stringify({ password: `a"${key}` }))""",
    "await t.check(`grant_type=password&client_secret=${key}`)",
    "await t.check({ accessToken: key, env: { OPENAI_API_KEY: key } }, `https://${key}@host/r.git`)",
    "await t.check(`https://host/?a=1&sig=${key}`, `{'secret': '${key}'}`, `export MY_TOKEN='${key}'`)",
    "await t.check(`curl -H 'Authorization: Bearer ${key}' x`)",
]


async def test_credentials_are_sent_but_never_stored(start_daemon, origin):
    daemon = start_daemon(f'[workspaces."*"]\negress = ["{origin}"]')
    async with daemon.connect() as client:
        ws, shown = client.workspace(), []
        await ws.provide("ws:t", {"check": lambda *args: str(SECRET in repr(args))})
        for source in CREDENTIALS:
            start = f"{KEY} const t = require('ws:t'); const sent = {source.replace('URL', repr(origin))};"
            shown += await ws.repl().eval(f"{start} sent"), await ws.repl().eval(f"{start} throw sent")
            shown.append(await ws.exec(f"{start} export default sent"))
            assert [shown[-3].value, shown[-2].error.message, shown[-1].value] == ["True"] * 3, source
        # The daemon never reads a call that the isolate itself refuses.
        await ws.repl().eval("await t.check(`a://b:${key}@c`, 'x'.repeat(4e7)).catch(() => {})")
        shown += await ws.read_only().history(), await ws.read_only().repl().history()
        assert (
            credentials.HIDDEN in repr(shown)
            and SECRET not in repr(shown)
            and "kept-private" not in repr(shown)
        )
        assert [each.error for each in await ws.verify()] == [None]
    assert not [file for file in daemon.state_dir.rglob("*.db*") if SECRET.encode() in file.read_bytes()]


@pytest.mark.parametrize("padding", [0, 5000])
async def test_a_credential_that_was_written_to_a_file_is_not_shown(ws, js, padding):
    await js(f"{KEY} require('fs').writeFileSync('.env', `API_KEY=${{key}}\\n` + '#'.repeat({padding}))")
    [entry] = await ws.history()
    [call] = await ws.calls(entry)
    assert call.arguments[1] == b"API_KEY=[hidden]\n" + b"#" * padding
    assert SECRET not in repr([entry, entry.result.calls[0].arguments])


async def test_the_record_leaves_a_full_workspace_the_room_that_a_deletion_makes(start_daemon):
    async with start_daemon("[limits]\nmax_workspace_bytes = 4_000_000").connect() as client:
        ws, count = client.workspace(), 0
        write = (
            "export default (n) => require('fs').writeFileSync(`${n}`, require('crypto').randomBytes(2e5))"
        )
        while not (await ws.exec(write, count)).error:
            count += 1
        await ws.fs.remove(str(count - 1))
        assert count > 17 and (await ws.exec(write, count)).error is None


@pytest.mark.parametrize(
    "source",
    [
        f'({{ headers: {{ Authorization: "Bearer {SECRET}" }} }}).x.y',
        f"new Headers().set('authorization', 'Basic {SECRET}')",
        f"new Headers().set('X-Api-Key',  '{SECRET}')",
        f'({{ Authorization:\n    "Bearer {SECRET}" + null.x }})',
        *(
            f'[{{ Authorization: "Bearer {SECRET}" }}, "{"p" * n}", data, "{"q" * 200}"]'
            for n in (20, 40, 60)
        ),
        f"const db = `postgres://me:{SECRET}@db/shop`",
        f'const h = {{ "x-api-key": "{SECRET}" }}',
    ],
)
async def test_a_credential_that_is_written_out_is_hidden_in_the_source_that_history_shows(ws, repl, source):
    await repl.eval(source)
    [entry] = await repl.history()
    assert entry.source == source.replace(SECRET, credentials.HIDDEN) and SECRET[-6:] not in repr(entry)


@pytest.mark.parametrize(
    "source",
    [
        "fetch(url, { headers: { Authorization: `Bearer ${key}`, 'x-api-key': key } })",
        "({ Authorization: 'Bearer ' + key })",
        "const urls = ['http://host:8080','me@example.com', `a://me:${password}@b`, 'https://x.y/@z:1@2']",
        "const to = 'http://localhost:8080,bob@example.com', names = ['x-api-key', 'content-type']",
        "const columns = ['password', 'authorization', 'token']; ({ cookie: 'oat' })",
    ],
)
def test_other_source_is_shown_as_it_is(source):
    assert credentials.hide_in_code(source) == source


@pytest.mark.parametrize("piece", ["://a:", "authorization:'", 'password":"\\', "://a:b@", "?token="])
def test_hiding_takes_time_in_proportion(piece):
    assert credentials.hide(piece * 100_000)  # the suite's timeout would end a quadratic search


HONEST = """
call = records.Call(0, 'fs.mkdir', b'\\x93\\xa1d\\0\\xc3')
[reply] = exchange(records.encode([call]))
made = records.called(call.target, call.args)
report = records.encode(records.Report(effects=EFFECTS))"""
LIES = {
    "nothing": "b''",
    "garbage": "b'\\xc1'",
    "other arguments": "records.encode([records.called(call.target, b'\\x90'), reply])",
    "another answer": "records.encode([made, records.Reply(0, b'\\7')])",
    "no answer": "records.encode([made])",
    "two answers": "records.encode([made, reply, reply])",
    "a call more": "records.encode([made, reply, made, records.Reply(1, b'\\7')])",
    "a cancellation": "records.encode([made, reply, records.Cancelled([1], 1)])",
}


async def test_an_isolates_report_must_agree_with_the_daemons_record(start_daemon):
    async with start_daemon(env=HOSTILE).connect() as client:
        repl = client.workspace().repl()
        for lie, effects in LIES.items():
            result = await repl.eval("#python" + HONEST.replace("EFFECTS", effects))
            assert (result.error.kind, [each.target for each in result.calls]) == ("crashed", ["fs.mkdir"]), (
                lie
            )
        truth = await repl.eval("#python" + HONEST.replace("EFFECTS", "records.encode([made, reply])"))
        assert (truth.error, truth.execution_count) == (None, 1)


async def test_reading_creates_no_workspace(client):
    ws = client.workspace(f"missing {time.time()}")
    reader = ws.read_only()
    assert [await reader.sessions(), await reader.history(), await reader.repl().history()] == [[], [], []]
    assert [await reader.repl().variables(), await reader.fs.list(".")] == [[], []]
    assert (await reader.exec("export default () => require('fs').readdirSync('/')")).value == [
        "tmp",
        "workspace",
    ]
    with pytest.raises(ComputerdError, match="no workspace"):
        await reader.verify()
    assert ws.name not in [each.name for each in await client.workspaces()]
    await ws.repl().eval("const x = 1")
    assert [each.name for each in await reader.repl().variables()] == ["x"]
    assert ws.name in [each.name for each in await client.workspaces()]


async def test_work_that_the_databases_thread_last_did_is_not_freed_there(start_daemon):
    """It leads to the client's watcher, and freeing that off the loop aborts the daemon."""
    async with start_daemon().connect() as client:
        ws = client.workspace()
        for _ in range(60):
            assert (await ws.repl().eval("require('fs').readdirSync('/').length", on_log=id)).value == 2
            await ws.sessions()
