"""Every way for a cell to fail gives its error and leaves the session as it was."""

import asyncio
import contextlib
import sqlite3

import pytest

import computerd
from tests.production.promises import eventually, heard, until_due

SPOIL = "state.n++; console.log('spoiled');"
HOGS = [
    "const hog = []; for (;;) hog.push({ n: hog.length })",
    "const hog = []; for (;;) hog.push(new Array(1e5).fill(1))",
    "new ArrayBuffer(1e9)",
    "'x,'.repeat(4e6).split(',').map(s => s + Math.PI)",
    "JSON.parse('[' + '{},'.repeat(3e6) + '1]')",
    "let chain = null; for (;;) chain = { chain }",
    "const map = new Map; for (;;) map.set(map.size, 'v' + map.size)",
]


async def assert_unharmed(repl, result, kind):
    assert result.error.kind == kind, result
    assert [entry.text for entry in result.logs.entries] == ["spoiled"]
    assert result.execution_count == 1
    assert (await repl.eval("state")).value == {"n": 0}


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("throw new Error", "exception"),
        ("(function down() { down() })()", "exception"),
        ("await new Promise(() => {})", "stalled"),
        ("for (;;);", "timeout"),
        ("7n ** 300000n * 0n; for (;;) new Array(1e6).fill(0).sort()", "timeout"),
    ],
)
async def test_a_failure_is_undone(repl, code, kind):
    await repl.eval("const state = {n: 0}")
    await assert_unharmed(repl, await repl.eval(SPOIL + code, timeout_ms=300), kind)


async def test_running_out_of_memory_cannot_be_caught(start_daemon):
    async with start_daemon("[limits]\nmax_heap_bytes = 30_000_000").connect() as client:
        for number, hog in enumerate(HOGS):
            for wrap in "try {{ {} }} catch {{}}", "await (async () => {{ await 0; {} }})().catch(() => 1)":
                repl = client.workspace("w").repl(f"{number} {wrap}")
                await repl.eval("const state = {n: 0}")
                result = await repl.eval(SPOIL + wrap.format(hog))
                await assert_unharmed(repl, result, "limit")
                assert result.error.code == "max_heap_bytes"
        fits = "try { throw null } catch {} new ArrayBuffer(25e6).byteLength"
        assert (await repl.eval(fits)).value == 25_000_000


async def running(repl, code=SPOIL + "for (;;);", **options):
    began = asyncio.Event()
    task = asyncio.create_task(repl.eval(code, on_log=lambda _: began.set(), **options))
    await began.wait()
    return task


async def test_cancel_ends_running_and_waiting_cells_of_that_session_only(client, ws, repl):
    await repl.eval("const state = {n: 0}")
    spinning = await running(repl)
    waiting = asyncio.create_task(repl.eval("state.n = 9"))
    other = asyncio.create_task(ws.repl("other").eval("1"))
    await heard(client)
    await repl.cancel()
    assert (await waiting).error.kind == "cancelled"
    assert (await other).value == 1
    await assert_unharmed(repl, await spinning, "cancelled")


async def test_cancelling_the_call_cancels_the_cell(repl):
    await repl.eval("const state = {n: 0}")
    (await running(repl, request_id="spin")).cancel()
    await assert_unharmed(repl, await repl.eval(SPOIL + "for (;;);", request_id="spin"), "cancelled")


async def test_an_isolate_that_dies(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        await repl.eval("const state = {n: 0}")
        spinning = await running(repl)
        for process in daemon.isolates():
            process.kill()
        await assert_unharmed(repl, await spinning, "crashed")
        for _ in range(5):  # between cells, it costs nothing but a replay
            for process in daemon.isolates()[1:]:
                process.kill()
            assert (await repl.eval("state")).value == {"n": 0}


async def test_rollback_does_not_replay_a_costly_history(daemon, ws, repl):
    earlier = daemon.checkpoints()
    await repl.eval("const state = {n: 0}; for (let i = 0; i < 2e6; i++);")
    await eventually(lambda: daemon.checkpoints() - earlier)
    await repl.eval("state.n++")
    with contextlib.closing(sqlite3.connect(daemon.file_of(ws.name))) as db, db:
        # A replay would diverge.
        assert db.execute("UPDATE cells SET digest = x'01' WHERE position = 1").rowcount == 1
    assert (await repl.eval("state.n++; null.x")).error
    assert (await repl.eval("state.n")).value == 1


async def test_replay_time_does_not_count_against_the_timeout(start_daemon):
    async with start_daemon("[isolates]\nidle_seconds = 0").connect() as client:
        repl, progress = client.workspace("w").repl(), []
        await repl.eval(
            "let turns = 0; for (const end = Date.now() + 900; Date.now() < end; )"
            " for (let i = 0; i < 1e5; i++) turns++"
        )
        result = await repl.eval("turns > 0", timeout_ms=300, on_replay=lambda *step: progress.append(step))
        assert result.value is True
        assert progress in ([(0, 1), (1, 1)], [(0, 1)])  # the outcome may overtake the last report


@pytest.mark.parametrize(
    "leftover",
    [
        "setTimeout(() => { for (;;); }, 1)",
        "setInterval(async () => { for (;;) await require('fs').promises.stat('.').catch(() => {}) }, 1)",
    ],
)
async def test_a_leftover_timer_cannot_make_a_session_unusable(ws, repl, leftover):
    await repl.eval(
        f"let innocent = 0; setTimeout(() => innocent++, 1); {leftover}; setTimeout(() => innocent++, 1);"
        + until_due(1)
    )
    result = await repl.eval("innocent", timeout_ms=100)
    assert result.value == 2
    assert "was cancelled" in result.logs.entries[0].text
    assert (await repl.eval("innocent", timeout_ms=100)).logs.entries == []
    assert [verdict.error for verdict in await ws.verify()] == [None]


async def test_a_leftover_timer_is_blamed_for_the_limits_that_it_passes(start_daemon):
    daemon = start_daemon("[limits]\nmax_heap_bytes = 16_000_000\nmax_effect_bytes = 20_000")
    bodies = {
        "heap": "globalThis.kept = new Uint8Array(20e6)",
        "effects": "for (let i = 0; i < 300; i++) require('fs').existsSync('x'.repeat(100))",
    }
    async with daemon.connect() as client:
        for name, body in bodies.items():
            repl = client.workspace("w").repl(name)
            await repl.eval(f"setImmediate(() => {{ {body} }}); 0")
            result = await repl.eval("1")
            assert (result.value, result.error) == (1, None)
            assert "was cancelled" in result.logs.entries[0].text


async def test_a_cell_that_starts_again_repeats_no_call_id_and_streams_only_its_logs(ws, repl):
    ids, streamed = [], []
    await ws.provide("ws:ids", {"note": lambda: ids.append(computerd.current_call().id)})
    await repl.eval(
        "import { note } from 'ws:ids';"
        "setImmediate(async () => { console.log('lost'); await note(); new Uint8Array(2e9) }); 0"
    )
    result = await repl.eval("await note(); console.log('kept')", on_log=streamed.append)
    assert len(ids) == len(set(ids)) == 2
    assert [entry.text[:8] for entry in result.logs.entries] == ["Timer #1", "kept"]
    assert streamed == result.logs.entries


async def test_a_cell_that_times_out_leaves_earlier_timers_alone(repl):
    await repl.eval("let beats = 0; setInterval(() => beats++, 1); const nap = new Promise(setImmediate)")
    beat = "await nap; const n = beats; await new Promise(r => setTimeout(r, 3)); console.log(beats > n);"
    timed_out, after = await repl.eval(beat + "for (;;);", timeout_ms=200), await repl.eval(beat)
    assert (timed_out.error.kind, after.error) == ("timeout", None)
    assert [entry.text for each in (timed_out, after) for entry in each.logs.entries] == ["true", "true"]


async def test_limits_on_source_and_timeout(start_daemon):
    async with start_daemon("[limits]\nmax_source_bytes = 10\nmax_timeout_ms = 40000").connect() as client:
        repl = client.workspace("w").repl()
        assert (await repl.eval("'éééé'", timeout_ms=40_000)).value == "éééé"
        assert (await repl.eval("'éééé' ")).error.code == "max_source_bytes"
        assert (await repl.eval("1", timeout_ms=40_001)).error.code == "max_timeout_ms"


async def test_a_long_message_does_not_push_out_the_frames(repl):
    error = (await repl.eval("\nthrow new Error('x'.repeat(1e6))")).error
    assert error.stack.splitlines()[-1].startswith("    at cell-1:2:") and len(error.message) < 100_000


async def test_stacks_are_shaped_as_in_node(js):
    named = "class V extends Error { constructor(m) { super(m); this.name = 'V' } }; const e = new V('m');"
    assert (await js(named + "e.stack")).startswith("V: m\n    at ")
    assert await js("e.stack = 'mine'; [e.stack, Object.keys(e)]") == ["mine", ["name"]]
