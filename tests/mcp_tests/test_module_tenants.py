"""Which workspace gets which configured module, servers that run once for each, and loading anew."""

import asyncio
import json
import tomllib

import msgspec
import pytest

from computerd import config
from computerd.config import Config, ConfigError
from computerd.errors import GuestError
from computerd.hosts import mcp_per_workspace, mcp_run, settings
from computerd.hosts.configured import ConfiguredModules
from computerd.hosts.module import HostCall
from tests.daemons import ROOT, Daemon
from tests.mcp_tests.helpers import is_gone, until
from tests.mcp_tests.test_mcp_modules import SERVER, Journal

CALL = HostCall("id", 0)
ABOUT = 'import { about } from "ws:tools"; await about()'
OWN = "per_workspace = true\n"


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return Journal(tmp_path_factory.mktemp("tenants"))


@pytest.fixture(scope="module")
def daemon(journal):
    text = f"""{journal.config("", "/data/{workspace}")}{OWN}workspaces = ["*-own"]
        [modules]
        "ws:acme" = {{ python = "tests.bridge.tools:functions", workspaces = ["acme-*", "exact"] }}
        "ws:nobody" = {{ python = "tests.bridge.tools:functions", workspaces = [] }}
        rates = {{ source = "export default 7", workspaces = ["acme-*"] }}
        "ws:broken" = {{ mcp = ["false"], per_workspace = true, workspaces = ["unlucky"] }}
        "ws:mute" = {{ mcp = ["sleep", "60"], per_workspace = true, workspaces = ["patient"] }}
        [modules."ws:stubborn"]
        mcp = {json.dumps([*SERVER, "stubborn"])}
        env.JOURNAL = "{journal.path}"
        {OWN}workspaces = ["stubborn"]"""
    shared = Daemon(text, {"PYTHONPATH": str(ROOT)}).start()
    yield shared
    log = shared.log
    shared.remove()
    assert '"level": "error"' not in log and "Traceback" not in log, log


@pytest.fixture
async def modules():
    configured = ConfiguredModules()
    yield configured
    await configured.close()


def parsed(text):
    return msgspec.convert(tomllib.loads(text), Config)


async def test_a_workspace_that_is_not_named_has_no_trace_of_a_module(client):
    acme, other = client.workspace("acme-1"), client.workspace("not-acme-1")
    offer = await acme.describe()
    assert (list(offer.host_modules), offer.source_modules) == (["ws:acme"], ["rates"])
    assert (await acme.repl("a").eval('import rate from "rates"; rate')).value == 7
    offer = await other.describe()
    assert (offer.host_modules, offer.source_modules) == ({}, [])
    for name in "ws:acme", "rates", "ws:tools":
        assert (await other.repl("a").eval(f'import "{name}"')).error.code == "ERR_MODULE_NOT_FOUND"
    assert "Host modules: none" in (await other.repl("a").eval('import "ws:guess"')).error.message
    await other.provide("ws:acme", {"mine": lambda: 1})
    assert (await other.repl("a").eval('require("ws:acme").mine()')).value == 1


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [("a*c", "a/.c", True), ("a", "ab", False), ("a", "A", False), ("a?", "ab", False), ("[a]", "[a]", True)],
)
def test_only_a_star_is_special_in_a_pattern(pattern, name, matches):
    assert bool(settings.audience([pattern]).match(name)) == matches


async def test_each_workspace_has_its_own_server_from_first_use_until_it_is_deleted(client, journal):
    odd, before = "../é $(x) {workspace}-own", journal.pids("start")
    assert (await client.workspace("a-own").repl("a").eval("1")).value == 1
    assert journal.pids("start") == before
    one, other = [(await client.workspace(name).repl("a").eval(ABOUT)).value for name in ("a-own", odd)]
    assert journal.pids("start") == [*before, one["pid"], other["pid"]]
    assert one["argv"][1] == "/data/a-own"
    assert other["argv"][1] == "/data/%2E.%2F%C3%A9%20%24%28x%29%20%7Bworkspace%7D-own"
    assert other["env"]["COMPUTERD_WORKSPACE"] == other["meta"]["computerd/workspace"] == odd
    await client.workspace(odd).delete()
    assert is_gone(other["pid"])
    assert (await client.workspace("a-own").repl("b").eval(ABOUT)).value["pid"] == one["pid"]
    assert "about" in [
        each.name for each in (await client.workspace("c-own").describe()).host_modules["ws:tools"]
    ]


async def test_a_server_that_does_not_start_fails_only_its_import(client):
    ws = client.workspace("unlucky")
    assert (await ws.describe()).host_modules == {"ws:broken": []}
    error = (await ws.repl("a").eval('import "ws:broken"')).error
    assert error.code == "ERR_MODULE_UNAVAILABLE" and "exited with status 1" in error.message


@pytest.mark.timeout(mcp_run.START_SECONDS - 5)
async def test_a_cell_that_times_out_does_not_wait_for_a_start(client):
    result = await client.workspace("patient").repl("a").eval('import "ws:mute"', timeout_ms=200)
    assert result.error.kind == "timeout"


async def test_a_kill_of_the_daemon_ends_its_servers_and_sessions_call_new_ones(daemon):
    async with daemon.connect() as client:
        calling, importing = client.workspace("calling-own"), client.workspace("importing-own")
        first = (await calling.repl().eval(ABOUT)).value
        await importing.fs.write_file("lib.mjs", 'import "ws:tools"; export const state = {}')
        assert (await importing.repl().eval('(await import("./lib.mjs")).state.n = 5')).value == 5
        stubborn = (await client.workspace("stubborn").repl().eval('require("ws:stubborn").about()')).value
    async with daemon.restart().connect() as client:
        for name, code, expected in (
            (calling.name, f"(await about()).pid !== {first['pid']}", True),
            (importing.name, '(await import("./lib.mjs")).state.n', 5),
        ):
            assert (await client.workspace(name).repl().eval(code)).value == expected
    await until(lambda: is_gone(stubborn["pid"]))


async def test_servers_are_bounded_and_take_turns(modules, tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_per_workspace, "GRACE_SECONDS", 0.2)
    journal = Journal(tmp_path)
    await modules.load(parsed(f"{journal.config()}{OWN}max_servers = 2"))

    async def served(name):
        module = modules.host_modules(name)["ws:tools"]
        await module.list_functions()  # as an import does, after which it must keep its place
        about = await module.call("about", [], CALL)
        assert sum(not is_gone(pid) for pid in journal.pids("start")) <= 2
        return about["env"]["COMPUTERD_WORKSPACE"]

    names = [*"abcdeabcde"]
    assert await asyncio.gather(*map(served, names)) == names
    assert len(journal.pids("start")) == 5


async def test_a_busy_server_stays_and_an_idle_one_goes(modules, tmp_path, monkeypatch):
    journal, gate = Journal(tmp_path), tmp_path / "gate"
    await modules.load(parsed(f"{journal.config()}{OWN}max_servers = 1\nidle_seconds = 0.05"))
    a, b = (modules.host_modules(name)["ws:tools"] for name in "ab")
    busy = asyncio.create_task(a.call("echo", [{"until": str(gate)}], CALL))
    await until(lambda: journal.count("call echo"))
    monkeypatch.setattr(mcp_run, "START_SECONDS", 0.2)
    with pytest.raises(GuestError, match=r"was not called.*max_servers \(1\) are busy"):
        await b.call("echo", [], CALL)
    gate.touch()
    assert (await busy)["tool"] == "echo"
    await until(lambda: is_gone(journal.pids("start")[0]))
    assert "echo" in list(modules.host_modules("a")["ws:tools"].functions)


async def test_approval_holds_before_a_workspaces_server_has_started(modules, tmp_path):
    await modules.load(parsed(f'{Journal(tmp_path).config()}{OWN}approve = ["delete", "absent"]'))
    module = modules.host_modules("a")["ws:tools"]
    assert [module.functions[name].approve for name in ("delete_", "echo")] == [True, False]
    with pytest.raises(GuestError, match="`approve` names 'absent'"):
        await module.call("echo", [], CALL)


async def test_loading_anew_is_all_or_nothing_and_lets_calls_finish(modules, tmp_path):
    journal, gate = Journal(tmp_path), tmp_path / "gate"
    await modules.load(parsed(journal.config()))
    a, b = modules.host_modules("a"), modules.host_modules("b")
    with pytest.raises(ConfigError, match="ws:bad"):
        await modules.load(parsed(f'{journal.config("new")}[modules."ws:bad"]\nmcp = ["false"]'))
    kept, dropped = journal.pids("start")
    await until(lambda: is_gone(dropped))
    await modules.load(parsed(f'{journal.config()}workspaces = ["a"]'))
    assert (await a["ws:tools"].call("about", [], CALL))["pid"] == kept and not b

    slow = asyncio.create_task(a["ws:tools"].call("echo", [{"until": str(gate)}], CALL))
    await until(lambda: journal.count("call echo"))
    await modules.load(parsed(journal.config("new")))
    assert (await b["ws:tools"].call("about", [], CALL))["argv"] == ["new"] and not is_gone(kept)
    gate.touch()
    assert (await slow)["tool"] == "echo"
    await until(lambda: is_gone(kept))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('python = "tests.bridge.tools:functions", approve = ["absent"]', "`approve` names 'absent'"),
        ('source = "", approve = ["f"]', "for host modules"),
        ('python = "a:b", per_workspace = true', "for MCP servers"),
        ("mcp = []", "needs a command"),
        ('mcp = ["x", "/data/{workspace}"]', "needs `per_workspace"),
        ('mcp = ["x"], max_servers = 2', "need `per_workspace"),
        ('mcp = ["x"], headers.A = "s3cret"', "needs `url`"),
        ('url = "s3cret"', "must be like"),
        ('url = "https://a:s3cret@host.invalid"', "Authorization header"),
        ('url = "https://host.invalid/{workspace}", per_workspace = true', "put it in a header"),
        ('url = "https://host.invalid", headers.A = "s3cret\\n"', "headers.A must be printable"),
        ('url = "https://host.invalid", headers."A: s3cret" = "b"', "HTTP does not allow"),
    ],
)
async def test_keys_that_would_do_nothing_or_harm_are_refused(modules, keys, words):
    with pytest.raises(ConfigError, match=f"modules.ws:m: .*{words}") as refusal:
        await modules.load(parsed(f'modules."ws:m" = {{ {keys} }}'))
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("keys", ['python = "a:b"', 'mcp = ["x"]', 'source = ""', 'file = "lib.js"'])
def test_over_http_a_module_must_say_who_gets_it(tmp_path, keys):
    path, http = tmp_path / "config.toml", 'http.listen = "127.0.0.1:0"\n'
    (tmp_path / "lib.js").touch()
    path.write_text(f'{http}modules."ws:m" = {{ {keys} }}')
    with pytest.raises(ConfigError, match=r"modules.ws:m: with \[http\] on, say who gets it"):
        config.load(path)
    path.write_text(f'{http}modules."ws:m" = {{ {keys}, workspaces = {json.dumps(["a"])} }}')
    assert config.load(path).modules["ws:m"].workspaces == ("a",)
