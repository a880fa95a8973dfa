"""The socket, the state folder, names, the actor's queue, and request ids."""

import asyncio
import os
import stat
import subprocess

import psutil
import pytest

from computerd import ComputerdError, Disconnected
from tests.daemons import COMMAND


def serve(*args):
    return subprocess.run([COMMAND, "serve", *map(str, args)], capture_output=True, text=True, timeout=60)


def test_only_the_owner_can_open_the_socket_and_the_state(daemon):
    assert stat.S_IMODE(os.stat(daemon.socket).st_mode) == 0o600
    assert stat.S_IMODE(daemon.state_dir.stat().st_mode) == 0o700


async def test_a_second_daemon_takes_neither_the_state_nor_the_socket(daemon, js, tmp_path):
    same_state = serve("--state-dir", daemon.state_dir, "--socket", tmp_path / "s")
    assert same_state.returncode == 1 and "another daemon is using" in same_state.stderr
    same_socket = serve("--state-dir", tmp_path / "state", "--socket", daemon.socket)
    assert same_socket.returncode == 1 and "another daemon is listening" in same_socket.stderr
    assert await js("1") == 1


def test_an_unknown_key_is_named(tmp_path):
    (tmp_path / "c.toml").write_text("[limits]\ntimeout = 5")
    refused = serve("--state-dir", tmp_path / "state", "--config", tmp_path / "c.toml")
    assert refused.returncode == 1 and "`timeout`" in refused.stderr


async def test_isolates_die_with_the_daemon(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        repl, began = client.workspace("w").repl(), asyncio.Event()
        await repl.eval("const n = 600; for (let i = 0; i < 2e6; i++);")
        spinning = asyncio.create_task(repl.eval("console.log(); for (;;);", on_log=lambda _: began.set()))
        await began.wait()
        processes = daemon.isolates()
        daemon.kill()
        with pytest.raises(Disconnected):
            await spinning
    assert len(processes) >= 3
    async with asyncio.timeout(10):
        while any(alive(process) for process in processes):
            await asyncio.sleep(0.01)
    async with daemon.start().connect() as client:
        assert (await client.workspace("w").repl().eval("n * 7")).value == 4200


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_any_name_is_stored_safely(start_daemon):
    daemon = start_daemon()
    names = [
        "..",
        "../x",
        "/etc/x",
        "a",
        "A",
        "a.db",
        "a-wal",
        "%61",
        "x.part",
        "'; --",
        "é" * 100,
        " ",
        "😀",
    ]
    async with daemon.connect() as client:
        for number, name in enumerate(names):
            await client.workspace(name).repl(name).eval(f"const n = {number}")
    assert sorted(path.name for path in daemon.home.iterdir()) == [
        "config.toml",
        "daemon.log",
        "sock",
        "state",
    ]
    async with daemon.restart().connect() as client:
        assert [each.name for each in await client.workspaces()] == sorted(names)
        for number, name in enumerate(names):
            assert (await client.workspace(name).repl(name).eval("n")).value == number


@pytest.mark.parametrize("name", ["", "a\0b", "a\nb", "\x1b[2J", "x" * 201, "\ud800"])
async def test_a_bad_name_is_refused(client, ws, name):
    for repl in (lambda: client.workspace(name).repl(), lambda: ws.repl(name)):
        with pytest.raises(ComputerdError, match="name") as refused:
            await repl().eval("1")
        assert refused.value.code == "invalid"


async def test_pipelined_evals_run_in_order(repl):
    await repl.eval("let n = 0")
    codes = ["n++; null.x" if number % 10 == 9 else "++n" for number in range(100)]
    results = await asyncio.gather(*map(repl.eval, codes))
    assert [each.value for each in results if not each.error] == list(range(1, 91))


async def test_a_full_queue_is_busy_and_other_workspaces_go_on(start_daemon):
    async with start_daemon("[limits]\nmax_queued_evals = 2").connect() as client:
        ws, began, release = client.workspace("w"), asyncio.Event(), asyncio.Event()

        async def wait():
            began.set()
            await release.wait()

        await ws.provide("ws:gate", {"wait": wait})
        first = asyncio.create_task(ws.repl().eval("import {wait} from 'ws:gate'; await wait()"))
        await began.wait()
        queued = [asyncio.create_task(ws.repl().eval("1", request_id=str(n))) for n in range(3)]
        assert (await queued[2]).error.kind == "busy"
        assert (await client.workspace("other").repl().eval("2")).value == 2
        release.set()
        assert [each.execution_count for each in await asyncio.gather(first, *queued[:2])] == [1, 2, 3]
        assert (await ws.repl().eval("1", request_id="2")).execution_count == 4


async def test_a_repeated_request_runs_nothing(start_daemon):
    daemon = start_daemon("[limits]\nmax_attempts = 2")
    append = "require('fs').appendFileSync('log', 'x'); console.log('ran'); display('shown');"
    cells = {"ok": append + "'v'.repeat(5000) + Math.random()", "bad": append + "null.x"}
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        results = {key: await repl.eval(code, request_id=key) for key, code in cells.items()}
        twice = await asyncio.gather(*(repl.eval(cells["ok"], request_id=b"\0") for _ in range(2)))
        assert twice[0] == twice[1]
    async with daemon.restart().connect() as client:
        ws = client.workspace("w")
        assert {key: await ws.repl().eval(code, request_id=key) for key, code in cells.items()} == results
        assert (await ws.repl("other").eval("7", request_id="ok")).value == 7
        for _ in range(2):
            await ws.repl().eval("(")
        assert "pruned" in (await ws.repl().eval(cells["bad"], request_id="bad")).error.message
        assert (await ws.repl().eval("require('fs').readFileSync('log', 'utf8')")).value == "xxx"


async def test_a_cell_outlives_its_clients_disconnect(daemon, client, ws, repl):
    cell = "console.log(); await require('ws:gate').wait(); const kept = Math.random(); kept"
    release, waits = asyncio.Event(), []

    async def wait():
        waits.append(await release.wait())

    await ws.provide("ws:gate", {"wait": wait})
    async with daemon.connect() as leaving:
        began = asyncio.Event()
        doomed = leaving.workspace(ws.name).repl().eval(cell, request_id="r", on_log=lambda _: began.set())
        task = asyncio.create_task(doomed)
        await began.wait()
    with pytest.raises(Disconnected):
        await task
    await client.status()  # the daemon has seen the disconnect
    release.set()
    retried = await repl.eval(cell, request_id="r")
    assert len(waits) == 1
    assert (retried.execution_count, retried.value) == (1, (await repl.eval("kept")).value)
