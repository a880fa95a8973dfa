"""The MCP server's tools, through the SDK's client and a real daemon."""

import contextlib
import itertools
import json
import random
import re
import sqlite3

import mcp
import pytest

from computerd.client.results import FunctionInfo, Offer
from computerd.mcp_server import description, pager, server
from computerd.mcp_server.source import Held
from tests.mcp_tests.helpers import ROOM, Model, calls_in


async def test_cells_sessions_and_variables(connect):
    async with connect() as model:
        assert await model("variables") == "No variables."
        assert await model.eval("const n = 6") == "=> undefined"
        code = "console.log('a', 1); console.error('b'); display({n}); [n * 7, new Map([[1, 2n]])]"
        assert await model.eval(code) == 'a 1\n[error] b\n{"n":6}\n=> [42, Map(1) {1 => 2n}]'
        assert await model.eval("typeof n", session="other") == '=> "undefined"'
        assert await model.eval("null", session=None, timeout_ms="5000") == "=> null"
        assert await model.eval(r"'one\n\x1b[2J\ud800'") == "=> (string)\none\n\\u001b[2J\\ud800"
        assert await model("variables") == "n: number = 6"


async def test_a_failed_cell_is_an_error_with_its_output_stack_and_hints(connect):
    async with connect() as model:
        text = await model.eval("console.log('before');\nconst o = {}; o.sum()", fails=True)
        assert text.startswith("before\n") and "o.sum is not a function" in text and "at cell-1:2" in text
        assert "Python" in await model.eval("def f(x):\n  pass", fails=True)
        assert "timeout_ms" in await model.eval("for (;;);", timeout_ms=20, fails=True)
        text = await model.eval("throw new Error('x'.repeat(5000))", fails=True)
        assert len(text) < ROOM + 200 and "at cell-1:1" in text


async def test_bad_arguments_say_what_is_wanted(connect):
    async with connect() as model:
        assert "`code`" in await model("eval", fails=True)
        assert "timeout_ms" in await model("eval", code="1", timeout=5, fails=True)
        assert "max_timeout_ms" in await model.eval("1", timeout_ms=10**15, fails=True)
        assert "session" in await model.eval("1", session="a\nb", fails=True)
        assert "$.cells" in await model("rewind", cells=-1, fails=True)
        assert "history" in await model("read_output", id="unknown", fails=True)
        with pytest.raises(mcp.MCPError, match="no tool"):
            await model("absent")


async def test_all_that_was_cut_can_be_read_without_running_again(connect, ws):
    runs = []
    await ws.provide("ws:count", {"run": lambda: runs.append(1)})
    lines = "\n".join(f"line {n} é😀" for n in range(1500))
    rows = json.dumps([[n, "x"] for n in range(2000)])
    code = """await require("ws:count").run();
        for (let n = 0; n < 1500; n++) console.log(`line ${n} é😀`);
        Array.from({length: 2000}, (_, n) => [n, "x"])"""
    async with connect() as model:
        text = await model.eval(code)
        assert len(text) < ROOM + 300 and "line 1499" in text
        logs, value = calls_in(text)
        assert text[: logs[1]["offset"]] + await model.pages(*logs) == lines
        assert await model.pages(*value) == rows
    async with connect() as model:  # a new server has only the log
        assert "history" in await model(value[0], **value[1], fails=True)
        [rest] = calls_in(await model("history", cell=1))
        assert (await model.pages(*rest)).endswith(f"{lines[ROOM:]}\n=> {rows}")
    assert runs == [1]


async def test_a_value_is_said_to_be_cut_exactly_when_it_is(connect):
    async with connect() as model:
        for size in ROOM - 3, ROOM - 2, ROOM - 1, 50 * ROOM:
            calls = calls_in(await model.eval(f"'x'.repeat({size})"))
            assert [await model.pages(*call) for call in calls] == [f'"{"x" * size}"'] * (size + 2 > ROOM)
        assert await model.eval("'a ... 3 more characters'") == '=> "a ... 3 more characters"'
        [rest] = calls_in(await model.eval("display('<p>' + 'y'.repeat(3e4) + '</p>', 'html')"))
        assert (await model.pages(*rest)).endswith("y</p>")


def test_the_oldest_kept_output_makes_room(monkeypatch):
    monkeypatch.setattr(pager, "MAX_KEPT_BYTES", 100)
    kept = pager.Pager(ROOM)
    keys = [kept.keep(str(n) * 10, 10) for n in range(11)]
    assert kept.read(keys[1], 8) == (["11"], [])
    with pytest.raises(Exception, match="No output is kept"):
        kept.read(keys[0], 0)


UNCLONABLE = [
    "new RangeError('no')",
    "() => 1",
    "Symbol('s')",
    "Promise.resolve(1)",
    "new WeakMap()",
    "/x/",
    "rows",
]


async def test_a_value_that_cannot_be_cloned_is_shown_whole(connect):
    making = """var rows = Array.from({length: %d}, (_, n) => ({a: {b: {c: {d: `row ${n}.`}}}}));
        rows.push("y".repeat(12_000) + "end", Buffer.alloc(99, 255));"""
    async with connect() as model:
        for odd in UNCLONABLE:
            count = 2500 if "Error" in odd else 150
            for shown in "rows", "display(rows)":
                text = await model.eval(f"{making % count} rows.push({odd}); {shown}")
                [rest] = calls_in(text)
                whole = text[: rest[1]["offset"]] + await model.pages(*rest)
                assert re.findall(r"row (\d+)\.", whole) == [str(n) for n in range(count)]
                assert "yend" in whole and f"Buffer(99) <{'ff' * 99}>" in whole and "too large" not in whole
        shared = "let tree = [() => 1]; for (let n = 0; n < 60; n++) tree = [tree, tree]; display(tree)"
        assert (await model.eval(shared)).endswith("look at a part at a time.]")


async def test_bytes_are_brief_and_can_be_read_whole(connect):
    async with connect() as model:
        text = await model.eval("({ data: new Uint8Array(500).fill(171) })")
        assert text.startswith(f"=> {{data: Uint8Array(500) <{'ab' * 64} ... 436 more bytes>}}\n")
        assert await model.pages(*calls_in(text)[0]) == f"{{data: Uint8Array(500) <{'ab' * 500}>}}"


async def test_structured_results_have_all_the_text_and_exact_values(connect):
    async with connect(structured=True) as model:

        async def fields(tool, **arguments):
            result = await model.client.call_tool(tool, arguments)
            found = dict(result.structured_content)
            assert found.pop("text") == "\n".join(part.text for part in result.content)
            return found

        assert all(tool.output_schema for tool in (await model.client.list_tools()).tools)
        found = await fields("eval", code="console.log(1); [1.5, null, 2n]")
        assert found == {"value": [1.5, None, {"$bigint": "2"}], "execution_count": 1}
        assert (await fields("eval", code="null"))["value"] is None
        assert (await fields("eval", code="null.x"))["error"]["name"] == "TypeError"
        for code, value in ("'x'.repeat(7e4)", "x" * 70_000), (r"['\ud800']", ["\ud800"]):
            key = (await fields("eval", code=code))["value_json_id"]
            assert json.loads(await model.pages("read_output", {"id": key})) == value
        await fields("write_file", path="a", content="one\ntwo")
        assert await fields("grep", pattern="w") == {"matches": [{"path": "a", "line": 2, "text": "two"}]}
        assert await fields("read_file", path="absent") == {}


async def test_only_what_can_be_called_is_listed(connect, ws):
    async def names(client):
        return {tool.name for tool in (await client.list_tools()).tools}

    async with connect() as model:
        assert "sh" not in await names(model.client) and "describe" in model.client.instructions
        assert not re.search(
            "ws:container|child_process", await model.description() + await model("describe")
        )
        assert "container = true" in await model("sh", command="true", fails=True)
        await ws.grant(container=True)
        assert "sh" in await names(model.client) and "ws:container" in await model.description()
    with contextlib.closing(server.Handlers(Held(ws.read_only()), server.Options())) as handlers:
        async with mcp.Client(handlers.server()) as client:
            reading = {"read_output", "describe", "read_file", "list_files", "grep", "variables", "history"}
            assert await names(client) == reading
            assert "read-only" in await Model(client)("describe")


def test_the_description_keeps_its_facts_within_the_limit_for_any_offer():
    rng = random.Random(2)
    for modules, functions, others in itertools.product([0, 1, 7, 40, 200], [1, 9, 100], [0, 50]):
        names = [f"{'é' * rng.choice([1, 9, 500])}{n}" for n in range(others)]
        described = [FunctionInfo(f"tool_{n}", "(city)", "Words. " * 30, False) for n in range(functions)]
        offered = {f"ws:m{n}": described for n in range(modules)}
        text = description.of_eval(Offer(offered, names, ["fs"], names, 30_000, 600_000, 3, True, names))
        assert len(text.encode()) <= 2048
        assert all(fact in text for fact in ("30000 ms", "/workspace", "not Node", "describe"))
        if modules * functions <= 63 and modules <= 7 and not others:
            assert text.count(f"tool_{functions - 1}") == modules


async def test_the_description_is_what_the_workspace_offers_now(connect, ws):
    def forecast(city, days=3):
        """The weather to come."""

    def alerts():
        yield

    async with connect() as model:
        text = await model.description()
        assert "fs/promises" in text and "no network" in text and "30000 ms" in text and "ws:" not in text
        await ws.provide("ws:weather", {"forecast": forecast, "get-alerts": alerts})
        text = await model.description()
        assert "ws:weather\n  forecast(city, days=3)\n    The weather to come." in text
        assert '"get-alerts"()  (async iterator' in text
        assert "The weather to come." in await model("describe")
        await ws.provide("ws:same", dict.fromkeys(["a_b", "a-b", "_a_b", "c-d", "c.d"], lambda: 1))
        assert 'ws:same\n  a_b()\n  _a_b()\n  "c-d"()\n  "c.d"()\n' in await model.description()

        await ws.provide("ws:many", {f"tool{n}": forecast for n in range(3000)})
        text = await model.description()
        assert len(text) <= 2048 and "ws:many: tool0, tool1, " in text
        assert 'ws:weather: forecast, "get-alerts"' in text
        assert (await model("describe", search="TOOL2999")).endswith(
            "tool2999(city, days=3)\n    The weather to come."
        )


async def test_without_a_daemon_tools_are_listed_and_calls_say_why(connect, tmp_path):
    async with connect(tmp_path / "absent") as model:
        assert "did not answer" in await model.description()
        assert "Nothing was done (no daemon answers" in await model.eval("1", fails=True)


async def test_history_rewind_and_restore(connect, ws):
    runtime = (await ws.describe()).runtime
    async with connect() as model:
        for n in range(1, 13):
            await model.eval(f"var n = {n}; n")
        await model.eval("null.x", fails=True)
        await model.eval("1", session="other")
        text = await model("history")
        assert text.startswith(
            f'Session "main" has 12 cells. It keeps runtime {runtime}. Other sessions: "other"\n'
            "cell 3\n  > var n = 3; n\n  => 3"
        )
        assert "failed attempt at cell 13 (exception)" in text
        [(tool, arguments)] = calls_in(await model("history", start=1, limit=2))
        assert "\ncell 4\n" in await model(tool, **arguments)
        assert "TypeError" in await model("history", cell=13)
        assert "no cell 14" in await model("history", cell=14, fails=True)

        await model("rewind", cells=99, fails=True)
        await model("rewind", cells=2)
        assert await model("variables") == "n: number = 2"
        await model("restore")
        assert await model.eval("n") == "=> 12"
        await model("rewind", cells=0)
        assert await model("variables") == "No variables."


async def test_rewind_is_the_way_out_of_a_divergence(connect, daemon, ws, repl):
    await repl.eval("const kept = 1")
    await repl.eval("kept + 1")
    await repl.reset()  # with `restore`, this drops the heap
    with contextlib.closing(sqlite3.connect(daemon.file_of(ws.name))) as db, db:
        db.execute("UPDATE cells SET effects = x'c1' WHERE position = 2")
    await repl.restore()
    async with connect() as model:
        for text in await model.eval("kept", fails=True), await model("variables", fails=True):
            assert "cell 2" in text and "rewind tool" in text
        await model("rewind", cells=1)
        assert await model.eval("kept") == "=> 1"


async def test_files(connect, ws):
    async with connect() as model:
        assert await model("list_files") == "The directory is empty."
        assert await model("write_file", path="a/b.txt", content="é\r\ntwo\nthree") == "Wrote 13 bytes."
        assert await model.eval("require('fs').readFileSync('a/b.txt', 'utf8').length") == "=> 12"
        assert await model("read_file", path="/workspace/a/b.txt") == "é\r\ntwo\nthree"
        line, note = await model.call("read_file", path="a/b.txt", offset=2, limit=1)
        assert line.text == "two\n"
        assert calls_in(note.text) == [("read_file", {"path": "a/b.txt", "offset": 3, "limit": 1})]
        assert "has 3 lines" in await model("read_file", path="a/b.txt", offset=4)
        await ws.fs.write_file("raw\n", b"\0\1")
        await ws.fs.symlink("a", "link")
        assert await model("list_files", recursive=True) == "a/\na/b.txt  13\nlink -> a\nraw\\n  2"
        assert "not text" in await model("read_file", path="raw\n", fails=True)
        assert "ENOENT" in await model("read_file", path="absent", fails=True)
        assert "EISDIR" in await model("write_file", path="a", content="", fails=True)


@pytest.mark.parametrize("seed", range(4))
async def test_following_the_notes_reads_a_whole_file(connect, ws, seed):
    rng = random.Random(seed)
    sizes = rng.choices([0, 5, 300, ROOM - 1, ROOM, 3 * ROOM], k=12)
    content = "\n".join("".join(rng.choices("aé😀" if seed else "a", k=size)) for size in sizes)
    await ws.fs.write_file("file", content + "end")
    async with connect() as model:
        assert await model.pages("read_file", {"path": "file", "limit": seed or None}) == content + "end"


async def test_a_file_of_many_pieces(connect, ws):
    await ws.fs.write_file("big", "".join(f"{n:0999}\n" for n in range(1, 3001)))
    async with connect() as model:
        for line in 1, 1049, 2098, 3000:
            assert (await model.call("read_file", path="big", offset=line, limit=1))[
                0
            ].text == f"{line:0999}\n"


async def test_an_error_and_the_history_say_what_was_done(connect, ws):
    await ws.provide("ws:mail", {"send": lambda to: {"id": 7}})
    await ws.exec("export default () => require('ws:mail').send('from a script')")
    async with connect() as model:
        error = await model.eval("await require('ws:mail').send('ada'); null.x", fails=True, session="other")
        assert 'stays done:\n  ws:mail#send("ada") -> {"id": 7}' in error
        first = await model("history", since="1h", limit=1)
        assert first.startswith("script") and 'send("from a script")' in first
        [(tool, arguments)] = calls_in(first)
        rest = await model(tool, **arguments)
        assert rest.startswith('failed attempt at cell 1 (exception) in "other"') and "more" not in rest
        assert "since: 'soon' is not" in await model("history", since="soon", fails=True)
