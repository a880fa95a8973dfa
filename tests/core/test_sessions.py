"""What a log makes possible: history, fork, rewind, and looking without a trace."""

import contextlib
import sqlite3

import pytest

from computerd import ComputerdError


async def refused(code, awaitable):
    with pytest.raises(ComputerdError) as refusal:
        await awaitable
    assert refusal.value.code == code


async def test_history_has_cells_effects_and_failed_attempts(repl):
    await repl.eval("console.log('hi'); Math.random(); 1")
    await repl.eval("require('fs').writeFileSync('f', 'x'.repeat(999)); null.x")
    await repl.eval("require('fs').readFileSync('f')")
    await repl.eval("(")
    entries = await repl.history()
    assert [(each.position, each.result.error and each.result.error.kind) for each in entries] == [
        (1, None), (2, "exception"), (2, None), (3, "syntax")
    ]  # fmt: skip
    assert (entries[0].result.value, entries[0].result.logs.entries[0].text) == (1, "hi")
    assert [(each.kind, each.detail) for each in entries[0].effects] == [("random", "1 draws")]
    assert entries[1].effects[0].detail.startswith('fs.writeFile("f", ')
    assert entries[2].result.value == b"x" * 999
    assert entries[0].started_at < entries[2].started_at and entries[2].duration_ms > 0
    first = await repl.history_page(limit=1)
    assert (first.entries, first.next) == (entries[:1], 2)
    rest = await repl.history_page(first.next, limit=1)
    assert (rest.entries, rest.next) == (entries[1:], None)


async def test_history_of_large_cells_comes_in_pages_that_fit(repl):
    for _ in range(3):
        await repl.eval("'x'.repeat(3e7)")
    assert [len(each.result.value) for each in await repl.history()] == [30_000_000] * 3


async def test_forks_go_their_own_ways(ws, repl, js):
    for code in "const seen = [Math.random()]", "seen.push(2)", "seen.push(3)":
        await js(code)
    tip, early, empty = await repl.fork("tip"), await repl.fork("early", at=1), await repl.fork("empty", at=0)
    await js("seen.push('main')")
    [draw, *_] = await js("seen")
    assert (await tip.eval("seen")).value == [draw, 2, 3]
    assert (await early.eval("seen")).value == [draw]
    assert (await empty.eval("typeof seen")).value == "undefined"
    assert (await tip.eval("Math.random()")).value != await js("Math.random()")
    await refused("exists", repl.fork("tip"))
    await refused("invalid", repl.fork("far", at=99))
    assert [each.name for each in await ws.sessions()] == ["early", "empty", "main", "tip"]


async def test_a_fork_of_a_warm_tip_replays_nothing(daemon, ws, repl, js):
    await js("const n = 1")
    with contextlib.closing(sqlite3.connect(daemon.file_of(ws.name))) as db, db:
        db.execute("UPDATE cells SET digest = x'01'")  # a replay would diverge
    assert (await (await repl.fork("copy")).eval("n")).value == 1


async def test_rewinding_can_be_undone_and_leaves_files_alone(ws, repl, js):
    for code in (
        "let n = 1",
        "n = 2; for (let i = 0; i < 1e6; i++);",
        "require('fs').writeFileSync('f', ''); n = 3",
    ):
        await js(code)
    assert await repl.rewind(3) is None
    await refused("invalid", repl.rewind(4))
    await refused("notFound", repl.restore())
    assert await repl.rewind(1) == "main~1"
    result = await repl.eval("[n += 10, require('fs').existsSync('f')]")
    assert (result.value, result.execution_count) == ([11, True], 2)
    await repl.reset()
    assert await js("typeof n") == "undefined"
    await repl.restore()
    assert await js("n") == 11
    await repl.restore("main~1")
    assert await js("n") == 3
    await repl.restore()
    assert await js("n") == 11


async def test_deleting_a_session_frees_what_only_it_held(daemon, ws, repl, js):
    await js("const fs = require('fs'); fs.writeFileSync('f', crypto.getRandomValues(new Uint8Array(9000)))")
    await js("const kept = fs.readFileSync('f'); fs.unlinkSync('f')")
    copy = await repl.fork("copy")
    await repl.rewind(1)
    await repl.delete()
    assert [(each.session, each.error) for each in await ws.verify()] == [("copy", None)]
    await copy.delete()
    with contextlib.closing(sqlite3.connect(daemon.file_of(ws.name))) as db:
        assert db.execute("SELECT count(*) FROM chunks").fetchone() == (0,)
    assert await js("typeof kept") == "undefined"


async def test_variables_and_completions_leave_no_trace(repl, js):
    await js("""let touched = 0; const rows = [{id: 1}];
                const db = {get lazy() { touched++ }, inner: {alpha: 1, also: 2}};
                const spy = new Proxy({}, {ownKeys() { touched++; return [] }});
                function go() {}; globalThis.extra = 1n""")
    assert [(each.name, each.type, each.preview) for each in await repl.variables()] == [
        ("db", "Object", "{ lazy: [Getter], inner: { alpha: 1, also: 2 } }"),
        ("extra", "bigint", "1n"),
        ("go", "function", "[Function: go]"),
        ("rows", "Array", "[ { id: 1 } ]"),
        ("spy", "Proxy", "{}"),
        ("touched", "number", "0"),
    ]
    assert await repl.complete("ro") == ["rows"]
    assert await repl.complete("rows.fil") == ["fill", "filter"]
    assert await repl.complete("db.inner.al") == ["alpha", "also"]
    assert await repl.complete("console.ta") == ["table"]
    assert (
        await repl.complete("db.lazy.") == await repl.complete("spy.") == await repl.complete("go().") == []
    )
    result = await repl.eval("touched")
    assert (result.value, result.execution_count) == (0, 2)
