"""node:test, as a model uses it."""

import asyncio
import json

import pytest

PRELUDE = """const { test, describe, it, before, after, beforeEach, afterEach, mock } = require("node:test");
             const assert = require("assert/strict"), nap = () => new Promise((r) => setTimeout(r, 1));"""


async def logs(repl, code):
    """The cell must fail if, and only if, its summary says so."""
    result = await repl.eval(PRELUDE + code)
    found = [(entry.level, entry.text) for entry in result.logs.entries]
    failures = [text.removeprefix("FAILED. ") for _, text in found if text.startswith("FAILED. ")]
    assert failures == ([result.error.message] if result.error else []), result.error
    return found


async def test_tests_that_nobody_awaits_run_and_report(repl):
    source = """import { describe, it } from "node:test";
                describe("sums", () => {
                  it("adds", () => new Promise((resolve) => setTimeout(resolve, 1)));
                  it("carries", () => { throw "no carry" });
                  it.skip("divides", () => { throw 1 });
                  it.todo("roots");
                });"""
    await logs(repl, f"require('fs').writeFileSync('sums.test.mjs', {json.dumps(source)})")
    assert await logs(repl, "await import('./sums.test.mjs'); 0") == [
        ("log", "▶ sums"),
        ("log", "  ✔ adds"),
        ("error", "  ✖ carries\n    no carry"),
        ("log", "  - divides (skipped)"),
        ("log", "  - roots (todo)"),
        ("error", "FAILED. 4 tests: 1 passed, 1 failed, 1 skipped, 1 todo\n  ✖ sums > carries"),
    ]
    assert await logs(repl, "test('next', nap); 0") == [
        ("log", "✔ next"),
        ("log", "1 test: 1 passed, 0 failed"),
    ]


async def test_every_way_to_fail_is_counted(repl):
    found = await logs(
        repl,
        """test("assertion", () => assert.equal(1, 2));
           test("rejection", async () => { await nap(); throw new Error("late") });
           test("callback", (t, done) => setTimeout(done, 1, new Error("told")));
           test("timer", (t, done) => void setTimeout(() => assert.fail("in a timer"), 1));
           test("timeout", { timeout: 5 }, () => new Promise(() => {}));
           test("plan", (t) => { t.plan(2); t.assert.ok(true) });
           test("parent", (t) => void t.test("child", () => assert.ok(false)));
           describe("body", () => { throw new Error("declaring") });
           describe("hook", () => { before(() => assert.fail("setting up")); it("unreached", () => {}) });
           after(() => assert.fail("tearing down"));""",
    )
    level, summary = found[-1]
    assert (level, summary.split("\n  ✖ ")[1:]) == (
        "error",
        [
            *("assertion", "rejection", "callback", "timer", "timeout", "plan", "parent > child"),
            *("body", "hook > unreached", "hook", "<root>"),
        ],
    )
    assert "1 !== 2" in found[0][1]


async def test_neither_a_long_run_nor_a_missing_await_hides_a_failure(repl):
    found = await logs(repl, "for (let i = 0; i < 3000; i++) test(() => assert.fail('x'.repeat(1000)))")
    assert found[-1][1].startswith("FAILED. 3000 tests: 0 passed, 3000 failed")
    found = await logs(repl, "test('hasty', () => { assert.rejects(async () => {}) })")
    assert "1 passed, 0 failed\n  ✖ A promise was rejected" in found[-1][1]
    found = await logs(repl, "require('fs').promises.readdir('.').then(() => test('late', nap)); 0")
    assert "declared too late" in found[-1][1]
    await logs(repl, "test('fine', () => {})")
    assert len(await logs(repl, "Promise.reject(1); 0")) == 1


async def test_a_failed_test_fails_a_script(ws):
    error = (await ws.exec(PRELUDE + "test('wrong', () => assert.equal(1, 2)); export default 'fine'")).error
    assert (error.name, error.message) == ("TestFailure", "1 test: 0 passed, 1 failed\n  ✖ wrong")
    assert error.stack.startswith("TestFailure: 1 test")


@pytest.mark.parametrize("load", ["import './a.test.js'", "require('./a.test.js'); 0"])
async def test_an_unchanged_file_tests_again(load, ws, repl):
    source = PRELUDE + "test('data', () => assert.equal(require('fs').readFileSync('data', 'utf8'), 'good'))"
    await ws.fs.write_file("/workspace/a.test.js", source.encode())
    for data, passed in (b"good", 1), (b"good", 1), (b"bad", 0), (b"good", 1):
        await ws.fs.write_file("/workspace/data", data)
        assert f"1 test: {passed} passed" in (await logs(repl, load))[-1][1]


async def test_a_test_between_two_cells_fails_neither(repl):
    await logs(repl, "setTimeout(() => test('stray', () => assert.fail()), 0); 0")
    await asyncio.sleep(0.01)
    result = await repl.eval("7")
    assert (result.error, result.value) == (None, 7)
    assert result.logs.entries[-1].text.startswith("FAILED. 1 test")


async def test_a_test_that_never_ends_fails_the_cell(repl):
    assert (
        await repl.eval(PRELUDE + "test('stuck', () => new Promise(() => {})); 0")
    ).error.kind == "stalled"


async def test_hooks_and_mocks_agree_with_node(repl, js, node):
    program = """const seen = [], note = (text) => () => void seen.push(text);
        describe("outer", () => {
          before(note("before")); after(note("after")); beforeEach(note("each")); afterEach(note("end"));
          it("one", note("one"));
          describe("inner", async () => { beforeEach(note("in")); await nap(); it("two", note("two")) });
        });
        const sum = { add: (a, b) => a + b };
        test("mocks", async (t) => {
          t.after(note("t.after"));
          const twice = mock.fn((n) => n * 2);
          twice.mock.mockImplementationOnce(() => 0);
          t.mock.method(sum, "add", () => 7);
          t.mock.method(globalThis, "fetch", async () => "mocked");
          seen.push(twice(1), twice(2), twice.mock.calls.map((c) => [c.arguments, c.result]), sum.add(1, 1));
          seen.push(sum.add.mock.callCount(), await fetch());
          await t.test("timers", (t) => {
            t.mock.timers.enable({ apis: ["setTimeout", "Date"], now: 100 });
            setTimeout(note("fired"), 5000);
            t.mock.timers.tick(4999); seen.push(Date.now()); t.mock.timers.tick(1); seen.push(+new Date());
          });
        });
        test("restored", note("last")).then(() => seen.push(sum.add(1, 1), Date.now() > 1e9));"""
    assert (await logs(repl, program))[-1] == ("log", "5 tests: 5 passed, 0 failed")
    printing = """const write = require("fs").writeSync; process.stdout.write = () => true;
                  process.on("exit", () => write(1, JSON.stringify(seen)));"""
    assert await js("seen") == node(PRELUDE + printing + program)


async def test_a_run_replays(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        code = """const seen = [], spy = mock.fn();
                  test(async () => { await nap(); seen.push(Math.random()) }); spy(1)"""
        await logs(client.workspace("w").repl(), code)
        before = (await client.workspace("w").repl().eval("[seen, spy.mock.callCount()]")).value
    assert len(before[0]) == 1
    async with daemon.restart().connect() as client:
        assert (await client.workspace("w").repl().eval("[seen, spy.mock.callCount()]")).value == before
