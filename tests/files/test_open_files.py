"""Descriptors and streams where Node has no counterpart: restarts, other writers, limits and the log."""

import asyncio
import contextlib
import random
import sqlite3

import pytest

from computerd.store import log
from tests.daemons import Daemon

SETUP = "const fs = require('fs'), readline = require('readline');"
CODE = "const code = (action) => { try { action(); } catch (error) { return error.code; } };"
SUM = """let total = 0;
    for await (const line of readline.createInterface(fs.createReadStream('big'))) total += parseInt(line);"""


def rows(count):
    """Line n starts with n. No two chunks are alike."""
    rng = random.Random(1)
    return "".join(f"{n},{rng.randbytes(200).hex()}\n" for n in range(count))


async def value(repl, code):
    result = await repl.eval(code)
    assert result.error is None, result.error
    return result.value


def ask(daemon, workspace, query):
    with contextlib.closing(sqlite3.connect(daemon.file_of(workspace))) as db:
        return db.execute(query).fetchone()[0]


@pytest.fixture(scope="module")
def limited():
    """Tests restart it, and each has a workspace of its own in it."""
    limits = "max_response_bytes = 100_000\nmax_request_bytes = 100_000\nmax_workspace_bytes = 30_000_000"
    own = Daemon(f"[limits]\n{limits}").start()
    yield own
    own.remove()


@pytest.mark.parametrize("ending", ["kill", "stop"])
async def test_what_is_open_survives_a_restart(limited, ending):
    async with limited.connect() as client:
        await client.workspace(ending).fs.write_file("big", rows(2000))
        await value(
            client.workspace(ending).repl("main"),
            f"""{SETUP} {CODE}
            const handle = await fs.promises.open('handle', 'w'), out = fs.createWriteStream('out');
            const lines = readline.createInterface(fs.createReadStream('big'))[Symbol.asyncIterator]();
            const unread = readline.createInterface(fs.createReadStream('big'));
            const removed = fs.openSync('removed', 'w');
            fs.unlinkSync('removed');
            await lines.next(); await handle.write('a'); out.write('a');""",
        )
    getattr(limited, ending)()
    limited.start()
    async with limited.connect() as client:
        repl = client.workspace(ending).repl("main")
        await value(repl, "handle.write('b'); void out.end('b')")
        assert await value(
            repl,
            """[fs.readFileSync('handle', 'utf8'), fs.readFileSync('out', 'utf8'),
                (await Array.fromAsync(lines, (line) => parseInt(line))),
                (await Array.fromAsync(unread)).length, code(() => fs.writeSync(removed, 'x'))]""",
        ) == ["ab", "ab", list(range(1, 2000)), 2000, "ESTALE"]


async def test_a_large_read_is_logged_by_reference_and_replays_without_its_file(limited):
    text = rows(25_000)
    assert len(text) > log.PAGE_BYTES
    async with limited.connect() as client:
        repl = client.workspace("large").repl("main")
        await client.workspace("large").fs.write_file("source", text)
        await value(repl, f"{SETUP} void fs.createReadStream('source').pipe(fs.createWriteStream('big'))")
        assert (await repl.eval(f"{SUM} throw 1")).error
        await value(repl, SUM)
        await value(repl, "fs.writeFileSync('big', ''); fs.rmSync('source')")
    assert ask(limited, "large", "SELECT max(log_bytes) FROM cells") < len(text) / 100
    assert ask(limited, "large", "SELECT count(*) FROM chunks") == -(-len(text) // 65536)
    limited.restart()
    async with limited.connect() as client:
        repl = client.workspace("large").repl("main")
        assert await value(repl, "total") == sum(range(25_000))
        await repl.delete()
    assert ask(limited, "large", "SELECT count(*) FROM chunks") == 0


async def test_a_descriptor_never_reaches_another_file(js, ws):
    await js(f"{SETUP} {CODE} const fd = fs.openSync('f', 'w+'); fs.writeSync(fd, 'mine')")
    await ws.fs.remove("f")
    await ws.fs.write_file("f", "theirs")  # it gets the same row
    assert await js("""
        [code(() => fs.readSync(fd, Buffer.alloc(4), 0, 4, 0)), code(() => fs.writeSync(fd, 'x')),
         code(() => fs.closeSync(fd)) ?? null, fs.readFileSync('f', 'utf8')]
    """) == ["ESTALE", "ESTALE", None, "theirs"]


async def test_gathered_writes_outlast_a_cell_that_throws(repl, ws):
    result = await repl.eval(f"""{SETUP} const fd = fs.openSync('f', 'w');
        for (let i = 0; i < 5000; i++) fs.writeSync(fd, i === 32 ? 'x'.repeat(1e5) : 'y'); throw 1""")
    assert len(result.calls) < 40
    assert await ws.fs.read_file("f") == b"y" * 32 + b"x" * 100_000 + b"y" * 4967


@pytest.mark.parametrize("kind", ["timeout", "limit", "cancelled", "crashed"])
async def test_gathered_writes_outlast_an_isolate_that_is_killed(start_daemon, kind):
    daemon = start_daemon("[limits]\nmax_heap_bytes = 30_000_000\nmax_concurrent_calls = 2")
    end = "for (const kept = []; ; ) kept.push(new Uint8Array(1e6));" if kind == "limit" else "for (;;);"
    code = f"""{SETUP} const fds = ['a', 'w', 'w', 'w'].map((flags, n) => fs.openSync(`f${{n}}`, flags));
        for (let i = 0; i < 400; i++) fs.writeSync(fds[i % 4], `${{i}},`.repeat(250));
        fs.writeSync(fds[3], '!', 0);
        for (const fd of fds) fs.writeSync(fd, 'end');
        console.log('written'); {end}"""
    async with daemon.connect() as client:
        ws, written = client.workspace("w"), asyncio.Event()
        timeout_ms = 1000 if kind == "timeout" else None
        running = asyncio.ensure_future(ws.repl().eval(code, timeout_ms, on_log=lambda _: written.set()))
        await written.wait()
        if kind == "cancelled":
            await ws.repl().cancel()
        elif kind == "crashed":
            for child in daemon.isolates():
                child.kill()
        result = await running
        assert result.error.kind == kind and len(result.calls) < 60
    async with daemon.restart().connect() as client:
        wanted = ["".join(f"{i}," * 250 for i in range(n, 400, 4)) + "end" for n in range(4)]
        wanted[3] = "!" + wanted[3][1:]
        assert [(await client.workspace("w").fs.read_file(f"f{n}")).decode() for n in range(4)] == wanted


async def test_gathered_writes_are_made_once_wherever_the_kill_falls(repl, ws):
    append = f"{SETUP} const fd = fs.openSync('f', 'a');"
    flushed = "for (let i = 0; i < 50; i++) fs.writeSync(fd, 'x'); fs.fsyncSync(fd); await 0;"
    spinning = asyncio.Event()
    cell = repl.eval(f"{append} {flushed} console.log(); for (;;);", on_log=lambda _: spinning.set())
    running = asyncio.create_task(cell)
    await spinning.wait()
    await repl.cancel()
    assert (await running).error.kind == "cancelled"
    assert await ws.fs.read_file("f") == b"x" * 50
    for timeout_ms in range(40, 80, 7):
        await ws.fs.write_file("f", "")
        endless = "for (let i = 0; ; i++) { fs.writeSync(fd, `${i} `.padEnd(30_000)); console.log(i); }"
        result = await repl.eval(append + endless, timeout_ms=timeout_ms)
        numbers = [int(each) for each in (await ws.fs.read_file("f")).split()]
        assert numbers == list(range(len(numbers)))
        assert len(numbers) - len(result.logs.entries) in (0, 1)


async def test_gathered_writes_are_made_for_a_cell_that_made_no_call(repl, ws):
    await value(repl, f"{SETUP} const fd = fs.openSync('f', 'a'), add = () => fs.writeSync(fd, 'x');")
    await value(repl, "for (let i = 0; i < 32; i++) add();")  # so the very next one is gathered
    result = await repl.eval("for (let i = 0; i < 100; i++) add(); for (;;);", timeout_ms=500)
    assert [call.target for call in result.calls] == ["fs.write"]
    assert await ws.fs.read_file("f") == b"x" * 132
    await value(repl, "void setTimeout(() => { add(); for (;;); }, 20)")
    await asyncio.sleep(0.05)
    for _ in range(2):  # the timer has acted, so it must not fire again
        await repl.eval("1", timeout_ms=500)
    assert await ws.fs.read_file("f") == b"x" * 133


async def test_gathered_writes_are_made_for_a_cell_that_used_up_its_calls(ws, repl):
    await ws.grant(limits={"max_calls": 33})
    code = f"{SETUP} const fd = fs.openSync('f', 'w'); for (let i = 0; i < 100; i++) fs.writeSync(fd, 'x');"
    assert (await repl.eval(f"{code} for (;;);", timeout_ms=500)).error.kind == "timeout"
    assert await ws.fs.read_file("f") == b"x" * 100


async def test_leaving_a_loop_stops_the_reading(js, ws):
    await ws.fs.write_file("big", rows(5000))
    await js(f"""{SETUP} const input = fs.createReadStream('big');
        for await (const line of readline.createInterface(input)) break;""")
    assert await js("input.bytesRead") <= 4 * 65536


async def test_the_payload_limit_names_a_way_that_works_and_bounds_zlib(start_daemon):
    async with start_daemon("[limits]\nmax_payload_bytes = 5000").connect() as client:
        repl = client.workspace("w").repl("main")
        await value(repl, f"{SETUP} const text = '0123456789'.repeat(2000)")
        assert "createWriteStream" in (await repl.eval("fs.writeFileSync('f', text)")).error.message
        await value(repl, "void fs.createWriteStream('f').end(text)")
        assert "createReadStream" in (await repl.eval("fs.readFileSync('f')")).error.message
        assert await value(repl, "(await fs.createReadStream('f', 'utf8').toArray()).join('') === text")
        inflate = "const z = require('zlib'); z.gunzipSync(z.gzipSync(Buffer.alloc({}))).length"
        assert await value(repl, inflate.format(40_000)) == 40_000
        assert (await repl.eval(inflate.format(40_001))).error.code == "ERR_BUFFER_TOO_LARGE"


async def test_a_gathered_write_never_fails_silently(limited):
    lose = """const lose = () => {
        const fd = fs.openSync('f', 'w');
        for (let i = 0; i < 40; i++) fs.writeSync(fd, 'x');
        fs.writeSync(fd, 'lost', 4e8);
        return fd;
    };"""
    async with limited.connect() as client:
        repl = client.workspace("lost").repl("main")
        await value(repl, f"{SETUP} {CODE} {lose} const told = []; let fd;")
        for between in "", "await 0", "code(() => fs.readFileSync('no'))", "await new Promise(setImmediate)":
            for collect in "writeSync(fd, 'y')", "fsyncSync(fd)", "closeSync(fd)":
                await value(repl, f"fd = lose(); {between}; told.push(code(() => fs.{collect}))")
        await value(repl, "fs.close(lose(), (error) => told.push(error.code))")
        for code in "lose(); 'saved'", "lose(); fs.existsSync('f')", "fs.stat('f', () => fs.stat('f', lose))":
            assert (await repl.eval(code)).error.code == "ENOSPC"
        assert (await repl.eval("lose(); await new Promise(() => {})")).error.kind != "timeout"
    limited.restart()
    async with limited.connect() as client:
        assert await value(client.workspace("lost").repl("main"), "told") == ["ENOSPC"] * 13


async def test_a_removed_file_lasts_only_as_long_as_the_code_that_removed_it(daemon, ws, repl):
    remove = "const fd = fs.openSync('t', 'w'); fs.writeSync(fd, 'x'); fs.rmSync('t'); fs.writeSync(fd, 'y');"
    await value(repl, f"{SETUP} {CODE}")
    assert (await repl.eval(f"{remove} throw Error('mine')")).error.message == "mine"
    assert (await repl.eval(f"{remove} for (;;);", timeout_ms=300)).error.kind == "timeout"
    assert not (await ws.exec(f"import fs from 'fs'; {remove}")).error
    assert await value(repl, f"{remove} fs.fstatSync(fd).size") == 2
    assert ask(daemon, ws.name, "SELECT count(*) FROM nodes WHERE directory IS NULL") == 0
    assert await value(repl, "[code(() => fs.fstatSync(fd)), !code(() => fs.closeSync(fd))]") == [
        "ESTALE",
        True,
    ]


async def test_reads_of_a_changing_file_keep_little_or_are_counted(daemon, ws, repl):
    await ws.fs.write_file("f", bytes(65536))
    await value(
        repl,
        f"""{SETUP} const fd = fs.openSync('f', 'r+');
        function count(size, step) {{
          for (let i = 0, bytes = Buffer.alloc(size); i < 40; i++) {{
            fs.readSync(fd, bytes, 0, size, i * step);
            bytes[0]++;
            fs.writeSync(fd, bytes, 0, 1, i * step);
          }}
        }}
        count(4, 0); count(4, 4);""",
    )
    assert ask(daemon, ws.name, "SELECT count(*) FROM chunks") == 1
    await value(repl, "count(65536, 0)")
    assert ask(daemon, ws.name, "SELECT max(log_bytes) FROM cells") > 40 * 65536
    assert (await ws.fs.read_file("f"))[:5] == bytes([81, 0, 0, 0, 1])


async def test_answers_to_reads_do_not_pile_up_behind_a_synchronous_call(js, ws):
    await ws.fs.write_file("f", bytes(range(200)))
    assert await js(f"""{SETUP} const fd = fs.openSync('f'), bytes = Buffer.alloc(200);
        const reads = Array.from(bytes, (_, i) => new Promise((done) => fs.read(fd, bytes, i, 1, i, done)));
        fs.writeFileSync('f', Buffer.alloc(200, 255));
        await Promise.all(reads);
        [...bytes]""") == [*range(16), *[255] * 184]
