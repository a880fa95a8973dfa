"""`computerd mcp` as a process, and daemons that come and go under it."""

import asyncio
import contextlib
import os
import shutil
import signal
from pathlib import Path

import mcp
import psutil
import pytest
from mcp import types

import computerd
from computerd.mcp_server import server
from tests.daemons import COMMAND
from tests.mcp_tests.helpers import Model, is_gone, until


def command(*arguments, env=None):
    return mcp.StdioServerParameters(command=COMMAND, args=["mcp", *arguments], env=env)


async def appears(workspace, path):
    async with asyncio.timeout(30):
        while path not in [each.path for each in await workspace.fs.list()]:
            await asyncio.sleep(0.01)


async def test_a_restart_between_calls_or_in_one_runs_nothing_twice(start_daemon):
    daemon = start_daemon()
    async with mcp.Client(command("--socket", daemon.socket, "-w", "w", "-s", "s"), mode="legacy") as client:
        model = Model(client)
        drawn = await model.eval("const fs = require('fs'), drawn = Math.random(); drawn")
        daemon.kill()
        waiting = asyncio.create_task(model.eval("drawn"))
        await asyncio.to_thread(daemon.start)
        assert await waiting == drawn

        sent = []

        async def send():
            sent.append(1)
            await asyncio.Event().wait()

        async with daemon.connect() as provider:
            await provider.workspace("w").provide("ws:mail", {"send": send})
            code = "fs.appendFileSync('runs', 'x'); await require('ws:mail').send()"
            running = asyncio.create_task(model.eval(code, fails=True))
            await until(lambda: sent)
            await asyncio.to_thread(daemon.restart)
        text = await running
        assert "interrupted" in text and "ws:mail#send" in text
        assert await model("read_file", path="runs") == "x"
        assert await model.eval("drawn", session="s") == drawn


async def test_a_cell_sent_while_the_daemon_drains_runs_once_it_is_back(start_daemon):
    daemon = start_daemon()
    async with (
        server.serving(Path(daemon.socket), "w", "main", 2000) as served,
        mcp.Client(served) as client,
        daemon.connect() as provider,
    ):
        holding, release = asyncio.Event(), asyncio.Event()

        async def hold():
            holding.set()
            await release.wait()

        await provider.workspace("w").provide("ws:gate", {"hold": hold})
        first = asyncio.create_task(Model(client).eval("let n = 1; await require('ws:gate').hold(); n"))
        await holding.wait()
        await provider.stop()
        await until(lambda: "stopping" in daemon.log)
        second = asyncio.create_task(Model(client).eval("++n"))
        assert (await provider.workspace("w").repl().eval("0")).error.kind == "busy"
        release.set()
        await asyncio.to_thread(daemon.process.wait)
        await asyncio.to_thread(daemon.start)
        assert [await first, await second] == ["=> 1", "=> 2"]


async def test_the_daemon_is_started_on_demand_and_again(tmp_path):
    env = {
        "HOME": str(tmp_path),
        "XDG_CONFIG_HOME": str(tmp_path),
        "COMPUTERD_STATE_DIR": str(tmp_path / "state"),
    }

    socket = tmp_path / "state" / "computerd.sock"

    async def accept(*_):
        return types.ElicitResult(action="accept", content={})

    async def kill_daemon():
        async with computerd.connect(socket) as client:
            pid = (await client.status()).pid
        os.kill(pid, signal.SIGKILL)
        await until(lambda: is_gone(pid))

    try:
        async with mcp.Client(command(env=env), elicitation_callback=accept) as client:
            model = Model(client)
            assert "fs/promises" in await model.description()
            async with computerd.connect(socket) as provider:
                await provider.workspace().provide("ws:ask", {"n": lambda: 42}, approve=["n"])
                await model.eval("const n = await require('ws:ask').n()")
            await kill_daemon()
            assert await model.eval("n") == "=> 42"
    finally:
        with contextlib.suppress(computerd.Disconnected):
            await kill_daemon()


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_cancelling_the_call_cancels_the_cell(connect, ws, repl, mode):
    async with connect(mode=mode) as model:
        code = "require('fs').writeFileSync('began', ''); await new Promise((r) => setTimeout(r, 1e6))"
        running = asyncio.create_task(model.eval(code, timeout_ms=600_000))
        await appears(ws, "began")
        running.cancel()
        assert await model.eval("1") == "=> 1"
    assert [each.result.error and each.result.error.kind for each in await repl.history()] == [
        "cancelled",
        None,
    ]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_the_cancel_tool_kills_a_command_unless_it_names_a_session(connect, daemon, ws):
    def is_sleeping():
        for process in psutil.Process(daemon.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.cmdline() == ["sleep", "617"]:
                    return True

    await ws.grant(container=True)
    async with connect() as model:
        running = asyncio.create_task(model("sh", command="touch before; sleep 617; touch after", fails=True))
        await until(is_sleeping)
        assert "sh is still running" in await model("cancel", session="main")
        assert is_sleeping()
        assert "Cancelled 1 command" in await model("cancel")
        assert "was cancelled" in await running
        assert await model("sh", command="ls") == "before\n[exit code 0]"
        assert not is_sleeping()


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_client_is_told_of_a_new_module(daemon, ws, mode):
    messages = []

    async def on_message(message):
        messages.append(type(message))

    async with (
        server.serving(Path(daemon.socket), ws.name, "main", 2000, watch_seconds=0.01) as served,
        mcp.Client(served, mode=mode, message_handler=on_message) as client,
        contextlib.nullcontext() if mode == "legacy" else client.listen(tools_list_changed=True),
    ):
        await client.list_tools()
        await ws.provide("ws:late", {"hello": lambda: 1})
        await until(lambda: types.ToolListChangedNotification in messages)
        assert "ws:late" in await Model(client).description()
