"""MCP servers as host modules."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest
from mcp import types

from computerd.config import Config, ConfigError, Module
from computerd.errors import GuestError
from computerd.hosts import mcp_process, mcp_run, mcp_tools
from computerd.hosts.configured import ConfiguredModules
from computerd.hosts.module import HostCall
from tests.daemons import COMMAND, Daemon
from tests.mcp_tests.helpers import is_gone, until

HERE = Path(__file__).parent
SERVER = [sys.executable, "-I", "-S", str(HERE / "tool_server.py")]
CALL = HostCall("id", 0)


@contextlib.asynccontextmanager
async def serving(name, command, env, **keys):
    modules = ConfiguredModules()
    try:
        await modules.load(Config(modules={name: Module(mcp=tuple(command), env=env, **keys)}))
        yield modules.host_modules("any")[name]
    finally:
        await modules.close()


class Journal:
    def __init__(self, folder):
        self.path = folder / "journal"
        self.path.touch()
        self.env = {"JOURNAL": str(self.path)}
        self.broken = folder / "journal.broken"

    def count(self, line):
        return self.path.read_text().splitlines().count(line)

    def pids(self, kind):
        return [int(line.split()[1]) for line in self.path.read_text().splitlines() if line.startswith(kind)]

    def config(self, *mode):
        return f'[modules."ws:tools"]\nmcp = {json.dumps([*SERVER, *mode])}\nenv.JOURNAL = "{self.path}"\n'


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return Journal(tmp_path_factory.mktemp("tools"))


@pytest.fixture(scope="module")
def daemon(journal):
    shop = f'[modules."ws:shop"]\nmcp = {json.dumps([sys.executable, str(HERE / "sdk_server.py")])}\n'
    config = f"[isolates]\nidle_seconds = 0\n{journal.config()}{shop}"  # every cell replays those before it
    shared = Daemon(config, {"SECRET": "x", "NOTIFY_SOCKET": str(journal.path.with_name("notify"))}).start()
    yield shared
    log = shared.log
    shared.remove()
    assert '"level": "error"' not in log and "Traceback" not in log, log


@pytest.fixture
async def failure(js):
    await js('import tools from "ws:tools"')
    return lambda call: js(f"await {call}.then(() => null, (e) => [e.name, e.code ?? null, e.message])")


async def test_every_page_of_tools_is_offered_with_signatures_and_aliases(ws, js):
    functions = {each.name: each for each in (await ws.describe()).host_modules["ws:tools"]}
    assert {"get-sum", "get_sum", "delete", "delete_", "a.b", "a-b"} <= functions.keys()
    assert "a_b" not in functions
    assert functions["get_sum"].signature == "({a: number, b: number})"
    assert functions["get_sum"].doc == "Does get-sum.\na: The first."
    code = """import tools, { get_sum, delete_, "a.b" as dotted } from "ws:tools";
        [await get_sum({a: 1, b: 2}), await delete_(), await dotted(), await tools["a-b"]()]"""
    assert await js(code) == ["3", {"tool": "delete"}, {"tool": "a.b"}, {"tool": "a-b"}]


async def test_a_server_made_with_the_sdk(ws, repl, js):
    total = (await ws.describe()).host_modules["ws:shop"][0]
    item = "{name: string, price: number}"
    assert total.signature == f"({{items: {item}[], discount?: number | null}}) -> {item}"
    code = 'import { total, logo } from "ws:shop"; total({items: [{name: "a", price: 2}], discount: 0.5})'
    assert await js(code) == {"name": "total", "price": 1.5}
    assert "items" in (await repl.eval("await total({})")).error.message
    [shown] = (await repl.eval("display((await logo()).data)")).results
    assert shown.data["image/png"] == b"\x89PNG\r\n\x1a\nlogo"


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("result", "value"),
    [
        ({"content": []}, None),
        ({"content": [text("é"), text('{"a": 1}')]}, 'é\n{"a": 1}'),
        ({"content": [text("half \ud83d")]}, "half \ud83d"),
        ({"content": [text("Cut short")], "structuredContent": {"n": 1}}, {"n": 1, "$text": "Cut short"}),
        ({"content": [text('{ "n": 1.0 }')], "structuredContent": {"n": 1, "m": None}}, {"n": 1, "m": None}),
        ({"content": [text('{"n": 1}'), text("!")], "structuredContent": {"n": 1}}, {"n": 1, "$text": "!"}),
        ({"content": [text('{"n": 2}')], "structuredContent": {"n": 1}}, {"n": 1, "$text": '{"n": 2}'}),
        ({"content": [text("hi")], "structuredContent": {"result": "hi"}}, {"result": "hi"}),
        ({"content": [text("hi")], "structuredContent": {"a": "hi", "b": 1}}, {"a": "hi", "b": 1}),
        ({"content": [text("a"), text("2")], "structuredContent": {"r": ["a", 2]}}, {"r": ["a", 2]}),
        ({"content": [text("b")], "structuredContent": {"$text": "a"}}, [{"$text": "a"}, "b"]),
        ({"content": [], "structuredContent": {"id": [2**63, 2, None]}}, {"id": [str(2**63), 2, None]}),
        (
            {"content": [text("See:"), {"type": "image", "data": "AAE=", "mimeType": "image/png"}]},
            ["See:", {"type": "image", "mimeType": "image/png", "data": b"\0\1"}],
        ),
        (
            {
                "content": [{"type": "resource", "resource": {"uri": "a:b", "blob": "AA=="}}],
                "structuredContent": {},
            },
            [{}, {"type": "resource", "uri": "a:b", "data": b"\0"}],
        ),
    ],
)
async def test_results(js, result, value):
    assert await js(f'require("ws:tools").answer({json.dumps({"json": json.dumps(result)})})') == value


async def test_arguments_arrive_unchanged_or_are_refused(js, failure, journal):
    fields = {"none": None, "deep": [{"a": None}, 1.5, 2, "é\n"], "long": "x" * 300_000}
    assert await js(f"tools.echo({json.dumps(fields)})") == {"tool": "echo", **fields}
    assert await js("Promise.all([{n: 1}].map(tools.echo))") == [{"tool": "echo", "n": 1}]
    sent = journal.count("call echo")
    for arguments in "1", "[]", "{}, {}", "{a: new Uint8Array(1)}", r"{a: '\ud800'}":
        name, _, message = await failure(f"tools.echo({arguments})")
        assert name == "TypeError" and "ws:tools#echo" in message
    assert journal.count("call echo") == sent


async def test_errors_throw(failure):
    result = json.dumps(json.dumps({"content": [text("No such city")], "isError": True}))
    assert await failure(f"tools.answer({{json: {result}}})") == ["Error", "ERR_TOOL_FAILED", "No such city"]
    assert await failure("tools.refuse()") == [
        "Error",
        "ERR_TOOL_FAILED",
        "ws:tools#refuse: not that (-32602)",
    ]
    assert "unusable result" in (await failure("""tools.answer({json: '{"content": 3}'})"""))[2]


async def test_a_failed_tools_details_are_in_its_message(failure):
    link = {"type": "resource_link", "name": "log", "uri": "log:7"}
    sent = {"content": [text("Too many"), link], "structuredContent": {"retryAfter": 30}, "isError": True}
    _, _, message = await failure(f"tools.answer({json.dumps({'json': json.dumps(sent)})})")
    said, *details = message.split("\n")
    assert (said, *map(json.loads, details)) == ("Too many", {"retryAfter": 30}, link)
    sent["content"] = [text("{}")]
    _, _, message = await failure(f"tools.answer({json.dumps({'json': json.dumps(sent)})})")
    assert message == '{}\n{"retryAfter": 30}'
    assert (await failure("tools.refuse({field: 'a'})"))[2].endswith('(-32602)\n{"field": "a"}')


async def test_a_raw_result_is_all_that_the_tool_sent(js):
    image = {"type": "image", "data": "AAE=" * 500, "mimeType": "image/png", "annotations": {"priority": 1}}
    sent = {"content": [text("{}"), image], "structuredContent": {}, "isError": True, "_meta": {"a/b": 1}}
    fields = json.dumps({"json": json.dumps(sent)})
    assert await js(f'require("ws:tools").answer({fields}, {{ raw: true }})') == sent


async def test_calls_run_at_once(js):
    """The server answers none of the twenty until it has them all."""
    code = 'import { gather } from "ws:tools"; Promise.all(Array.from({length: 20}, (_, n) => gather({n})))'
    assert [each["n"] for each in await js(code)] == list(range(20))


async def test_the_server_is_told_of_a_cancelled_call(repl, journal):
    calls, told = journal.count("call hang"), journal.count("notifications/cancelled")
    running = asyncio.create_task(repl.eval('await require("ws:tools").hang()'))
    await until(lambda: journal.count("call hang") > calls)
    await repl.cancel()
    assert (await running).error.kind == "cancelled"
    await until(lambda: journal.count("notifications/cancelled") > told)


async def test_death_in_mid_call_fails_the_call_and_the_next_starts_the_server(js, failure, journal, daemon):
    _, code, message = await failure("tools.die()")
    assert code == "ERR_MODULE_UNAVAILABLE"
    assert "ws:tools#die" in message and "status 7" in message and "may or may not" in message
    starts = journal.pids("start")
    about = await js("Promise.all([tools.about(), tools.about(), tools.about()])")
    assert journal.pids("start") == [*starts, *{each["pid"] for each in about}]
    assert journal.count("call die") == 1
    await until(lambda: is_gone(journal.pids("child")[0]))
    await until(lambda: not psutil.pid_exists(starts[-1]))  # reaped


async def test_replay_needs_no_server(js, failure, journal):
    pid = await js("const about = await tools.about(); about.pid")
    journal.broken.touch()
    try:
        os.kill(pid, signal.SIGKILL)
        await until(lambda: is_gone(pid))
        before = journal.path.read_text()
        assert await js("about.pid") == pid
        assert journal.path.read_text() == before
        _, code, message = await failure("tools.about()")
        assert code == "ERR_MODULE_UNAVAILABLE" and "was not called" in message and "status 3" in message
    finally:
        journal.broken.unlink()
    assert await js("(await tools.about()).pid") != pid


async def test_the_server_inherits_little(js):
    about = await js('require("ws:tools").about()')
    allowed = {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE", "JOURNAL"}
    assert {"PATH", "JOURNAL"} <= about["env"].keys() <= allowed
    assert len(about["fds"]) == 4  # the standard three, and the listing's own


async def test_a_changed_list_of_tools_is_followed(ws, js):
    await js('import { grow } from "ws:tools"; await grow()')
    while all(each.name != "grown" for each in (await ws.describe()).host_modules["ws:tools"]):
        await asyncio.sleep(0.01)
    assert await js('import { grown } from "ws:tools"; grown()') == {"tool": "grown"}


async def test_a_stubborn_server_is_stopped_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_process, "EXIT_SECONDS", 0.1)
    journal, me = Journal(tmp_path), psutil.Process()
    children, descriptors = set(me.children()), me.num_fds()
    async with serving("ws:t", [*SERVER, "stubborn"], journal.env) as module:
        assert await module.call("echo", [], CALL) == {"tool": "echo"}
    await until(lambda: set(me.children()) <= children and me.num_fds() <= descriptors)


async def test_a_server_that_has_no_handshake(tmp_path):
    async with serving("ws:t", [*SERVER, "modern"], Journal(tmp_path).env) as module:
        assert await module.call("get_sum", [{"a": 1, "b": 2}], CALL) == "3"


@pytest.mark.parametrize("mode", ["empty-cursor", "ends-empty", "refuses-empty", "touchy", "deaf"])
async def test_every_tool_of_an_odd_server_is_found(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(mcp_run, "PROBE_SECONDS", 0.2)
    async with serving("ws:t", [*SERVER, mode], Journal(tmp_path).env) as module:
        assert {"get-sum", "hang", "a-b"} <= module.functions.keys()
        assert await module.call("get_sum", [{"a": 1, "b": 2}], CALL) == "3"


async def test_the_newest_revision_is_asked_for_changes_also_after_it_hangs_up(tmp_path):
    journal = Journal(tmp_path)
    async with serving("ws:t", [*SERVER, "modern"], journal.env) as module:
        await until(lambda: journal.count("listen") == 2 and journal.count("list") >= 2)
        await module.call("grow", [], CALL)
        await until(lambda: "grown" in module.functions)


@pytest.mark.parametrize("how", ["listen", "session"])
async def test_tools_that_the_sdk_adds_are_followed(ws, js, how):
    await js(f'await require("ws:shop").add({{ how: "{how}" }})')
    while all(each.name != how for each in (await ws.describe()).host_modules["ws:shop"]):
        await asyncio.sleep(0.01)


async def test_approval_covers_both_names_of_a_tool_and_needs_the_tool(tmp_path):
    env = Journal(tmp_path).env
    async with serving("ws:t", SERVER, env, approve=("delete", "get_sum"), call_timeout_ms=5) as module:
        guarded = {name for name, each in module.functions.items() if each.approve}
        assert (guarded, module.call_timeout_ms) == ({"delete", "delete_", "get-sum", "get_sum"}, 5)
    with pytest.raises(ConfigError, match="`approve` names 'remove'"):
        async with serving("ws:t", SERVER, env, approve=("remove",)):
            pass


async def test_an_endless_message_ends_the_server(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_process, "MAX_MESSAGE_BYTES", 10_000)
    async with serving("ws:t", SERVER, Journal(tmp_path).env) as module:
        with pytest.raises(GuestError, match="over 10000 bytes"):
            await module.call("echo", [{"text": "x" * 20_000}], CALL)
        assert await module.call("echo", [], CALL) == {"tool": "echo"}


@pytest.mark.parametrize(
    ("command", "seconds", "words"),
    [
        ([str(HERE / "absent")], 30, "No such file"),
        (["sh", "-c", "exit 5"], 30, "exited with status 5"),
        ([*SERVER, "silent"], 0.2, "did not list its tools"),
        ([*SERVER, "endless"], 30, "did not end"),
    ],
)
async def test_a_server_that_cannot_start_is_a_configuration_error(
    tmp_path, monkeypatch, command, seconds, words
):
    monkeypatch.setattr(mcp_run, "START_SECONDS", seconds)
    monkeypatch.setattr(mcp_run, "MAX_PAGES", 10)
    children = set(psutil.Process().children())
    with pytest.raises(ConfigError, match=f"modules.ws:bad: .*{words}"):
        async with serving("ws:bad", command, Journal(tmp_path).env):
            pass
    assert set(psutil.Process().children()) <= children


def test_the_daemon_says_which_server_did_not_start(tmp_path):
    name = f"ws:{uuid.uuid4().hex}"
    (tmp_path / "config.toml").write_text(f'[modules]\n"{name}" = {{ mcp = ["false"] }}')
    command = [COMMAND, "serve", "--state-dir=state", "--socket=sock", "--config=config.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert (
        done.stderr
        == f"Error: modules.{name}: the MCP server 'false' did not start: it exited with status 1\n"
    )


def fields(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "signature"),
    [
        ({"type": "object"}, "(args?: object)"),
        (fields(), "()"),
        (fields(unit={"enum": ["C", 1], "default": "C"}), '({unit?: "C" | 1 = "C"})'),
        (fields(a={"type": "array", "items": {"type": ["string", "null"]}}), "({a?: (string | null)[]})"),
        (fields(**{"x-y": {"type": "object"}, "z": True}), '({"x-y"?: object, z?: any})'),
        (fields(a={"type": "object", "additionalProperties": {"const": 1}}), "({a?: {[key: string]: 1}})"),
        (fields(next={"$ref": "#"}), "({next?: {next?: object}})"),
        (fields(a={"$ref": "#/$defs/absent"}, b={"$ref": "other.json#"}), "({a?: any, b?: any})"),
        ({**fields(a={"type": {}, "enum": 3, "description": 4}), "required": 5}, "({a?: any})"),
    ],
)
def test_signatures(schema, signature):
    assert mcp_tools.function("f", types.Tool(name="f", input_schema=schema)).signature == signature


def test_a_signature_stays_small_when_references_multiply():
    levels = {
        str(n): fields(**{key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcdefghij"}) for n in range(30)
    }
    tool = types.Tool(name="f", input_schema={"$ref": "#/$defs/0", "$defs": levels})
    assert len(mcp_tools.function("f", tool).signature) < 5000
