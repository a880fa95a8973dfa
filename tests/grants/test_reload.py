"""The configuration is read again, as a whole or not at all."""

import asyncio
import json
import signal

import pytest

from computerd import ComputerdError
from tests.cli.conftest import Commands
from tests.daemons import Daemon

A, B = "https://a.test", "https://b.test"


@pytest.fixture(scope="module")
def daemon():
    own = Daemon().start()
    yield own
    own.remove()


async def hang_up(daemon, text):
    """The line that the daemon logs about it."""
    before = len(daemon.log)
    daemon.config_file.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    async with asyncio.timeout(30):
        while not (
            lines := [each for each in daemon.log[before:].split("\n")[:-1] if "configuration" in each]
        ):
            await asyncio.sleep(0.01)
    return json.loads(lines[0])


async def test_sighup_reaches_open_workspaces_and_running_cells(daemon, ws, repl, js, api, tmp_path):
    await js("let kept = 1")
    (tmp_path / "note").write_text("mounted")
    said = await hang_up(
        daemon,
        f"""
        limits = {{max_source_bytes = 500, max_calls = 7}}
        mounts = {{"/data" = "{tmp_path}"}}
        modules.greeting.source = "export default 'hello'"
        modules."ws:tools".python = "tests.bridge.tools:functions"
        workspaces."*".egress = ["{api.origin}"]
        """,
    )
    assert said["event"] == "reloaded the configuration", said
    cell = "import fs from 'fs'; import hi from 'greeting'; [kept, hi, fs.readFileSync('/data/note', 'utf8')]"
    assert await js(cell) == [1, "hello", "mounted"]
    assert list((await ws.describe()).host_modules) == ["ws:tools"]
    assert (await repl.eval("1" * 501)).error.code == "max_source_bytes"

    running = asyncio.create_task(repl.eval(f"await fetch('{api.origin}/hold'); await fetch('{api.origin}')"))
    await api.arrived.wait()
    await hang_up(daemon, "")
    api.released.set()
    assert (await running).error.code == "ERR_EGRESS_DENIED"
    assert not (await ws.describe()).host_modules
    await js("1" * 501)


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ("limits = ", "line 2"),
        ("limits.timeout = 5", "timeout"),
        ('workspaces.b.egress = ["https://me:hush@b.test"]', "workspaces.b.egress"),
        ('mounts.relative = "folder"', "mounts"),
        ('modules."ws:x".python = "no_such_module:functions"', "modules.ws:x"),
        (
            "limits.max_log_bytes = 5\nisolates.spares = 1",
            "restart is needed to change limits.max_log_bytes, isol",
        ),
        ("limits.max_heap_bytes = 9_000_000_000", "limits.max_heap_bytes to more than 536870912"),
    ],
)
async def test_a_file_that_cannot_be_used_changes_nothing(daemon, ws, bad, why):
    await hang_up(daemon, f'workspaces."*".egress = ["{A}"]')
    said = await hang_up(daemon, f'workspaces."*".egress = ["{B}"]\n{bad}\n')
    assert (said["event"], "hush" in daemon.log) == ("kept the old configuration", False)
    assert why in said["reason"]
    assert (await ws.describe()).egress == [A]


async def test_grants_add_to_the_configuration_and_limits_replace_its_own(daemon, client, ws):
    daemon.config_file.write_text(
        f'limits.timeout_ms = 700\n[workspaces."*"]\negress = ["{A}"]\ncontainer = true'
    )
    await ws.grant(egress=[B], limits={"max_timeout_ms": 900})
    await client.reload()
    offer = await ws.describe()
    assert (offer.egress, offer.timeout_ms, offer.max_timeout_ms) == ([A, B], 700, 900)
    for attempt in lambda: ws.revoke(egress=[A]), lambda: ws.grant(container=False):
        with pytest.raises(ComputerdError, match="configuration grants"):
            await attempt()
    await ws.revoke_all()
    granted = await ws.granted()
    assert (granted.egress, granted.configured_egress, granted.configured_container) == ([], [A], True)


def test_the_command_reports_the_result(daemon):
    cli = Commands(daemon.socket)
    daemon.config_file.unlink()
    assert "No such file" in cli.bare("reload", *cli.socket, status=1).output
    daemon.config_file.write_text("")
    cli.bare("reload", *cli.socket)


async def test_a_host_module_that_configures_logging_does_not_silence_the_daemon(daemon):
    said = await hang_up(daemon, 'modules."ws:own".python = "tests.grants.own_logging:functions"')
    assert said["event"] == "reloaded the configuration"
