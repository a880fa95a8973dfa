"""The clients over /rpc."""

import asyncio
import json
import os
import random
import socket
import struct
import subprocess

import psutil
import pytest
from websockets.asyncio.client import connect as websocket
from websockets.exceptions import ConnectionClosed

import computerd
from computerd import ComputerdError, Disconnected
from computerd.client.link import Link
from computerd.rpc.wire import Pipe
from tests.daemons import COMMAND
from tests.http_tests.serving import eventually

# Asks for the bootstrap capability: a table of one segment, `Message.bootstrap`, and question 0.
BOOTSTRAP = struct.pack("<II5Q", 0, 5, 0x0001000100000000, 8, 0x0001000100000000, 0, 0)


def bare(served, token):
    headers = {"Authorization": f"Bearer {token}"}
    return websocket(
        f"ws://127.0.0.1:{served.port}/rpc", additional_headers=headers, max_size=None, proxy=None
    )


async def test_logs_modules_and_large_values_pass(tenant, ws):
    heard = asyncio.Event()

    async def echo(text):
        await heard.wait()
        return text

    await tenant.provide("ws:echo", {"echo": echo})
    source = 'import { echo } from "ws:echo"; console.log("hi"); await echo("é".repeat(2e6))'
    result = await tenant.repl().eval(source, on_log=lambda _: heard.set())
    assert (tenant.name, result.value) == (ws.name, "é" * 2_000_000)


async def test_large_files_pass_side_by_side(tenant):
    generator = random.Random(1)
    files = {f"f{size}": generator.randbytes(size) for size in (0, 125, 65_536, 262_144, 3_000_001, 12 << 20)}
    await asyncio.gather(*(tenant.fs.write_file(name, data) for name, data in files.items()))
    assert await asyncio.gather(*map(tenant.fs.read_file, files)) == list(files.values())


@pytest.mark.parametrize("cancels", [True, False])
async def test_cancelling_ends_a_cell_and_disconnecting_does_not(served, ws, token, cancels):
    started, release = asyncio.Event(), asyncio.Event()

    async def pause():
        started.set()
        await release.wait()

    await ws.provide("ws:pause", {"pause": pause})
    source = 'import { pause } from "ws:pause"; await pause(); 42'
    async with served.connect_with(token) as client:
        cell = asyncio.create_task(client.workspace().repl().eval(source, request_id="r"))
        await started.wait()
        if cancels:
            cell.cancel()
    await asyncio.gather(cell, return_exceptions=True)
    release.set()
    again = await ws.repl().eval(source, request_id="r")
    assert (again.error.kind if cancels else again.value) == ("cancelled" if cancels else 42)


async def test_another_client_may_frame_as_it_likes_and_gets_whole_messages(served, ws, token):
    await ws.fs.write_file("big", data := random.Random(2).randbytes(900_000))
    ours, theirs = Pipe.pair()
    link, outgoing, sizes = Link(theirs), asyncio.Queue(), []
    ours.when_readable(lambda: outgoing.put_nowait(ours.receive(13)))

    async def send(connection):
        while True:
            await connection.send(await outgoing.get())

    async def receive(connection):
        async for message in connection:
            count = struct.unpack_from("<I", message)[0] + 1
            sizes.append(
                len(message) - 8 * (count // 2 + 1 + sum(struct.unpack_from(f"<{count}I", message, 4)))
            )
            while not ours._is_writable():
                await asyncio.sleep(0)
            ours.send([message])

    async with bare(served, token) as connection, asyncio.TaskGroup() as pumps:
        running = [pumps.create_task(pump(connection)) for pump in (send, receive)]
        assert await computerd.Client(link).workspace("").fs.read_file("big") == data
        await (await connection.ping())
        for pump in running:
            pump.cancel()
    ours.close()
    await link.close()
    assert set(sizes) == {0}


@pytest.mark.parametrize("message", ["text", b"\xff" * 64, struct.pack("<II", 0, 1 << 30)])
async def test_garbage_ends_only_its_own_connection(served, token, tenant, message):
    async with bare(served, token) as connection:
        await connection.send(BOOTSTRAP)
        assert await connection.recv()
        await connection.send(message)
        with pytest.raises(ConnectionClosed):
            while True:
                await connection.recv()
    assert await tenant.sessions() == []


async def test_a_client_that_stops_reading_is_not_read_from(served, ws, token):
    await ws.fs.write_file("big", bytes(1_000_000))
    daemon = psutil.Process(served.pid)
    before, sizes = daemon.memory_info().rss, []

    async def has_settled():
        await ws.fs.stat("big")
        sizes.append(daemon.memory_info().rss)
        return len(sizes) > 20 and sizes[-1] <= sizes[-20]

    async with served.connect_with(token) as client:
        transport = client._link._wire._transport
        transport.pause_reading()
        reads = [asyncio.create_task(client.workspace().fs.read_some(["big"])) for _ in range(400)]
        await eventually(has_settled)
        assert max(sizes) - before < 250 << 20
        transport.resume_reading()
        while reads:
            assert await reads.pop(0) == [bytes(1_000_000)]


def test_the_blocking_client_connects(served):
    with computerd.connect_blocking(served.socket) as local:
        token = local.workspace("blocking").create_token()
    with computerd.connect_blocking(f"{served.url}/rpc", token=f"{token}\n") as client:
        client.workspace().provide("ws:math", {"twice": lambda n: 2 * n})
        assert client.workspace().repl().eval('import { twice } from "ws:math"; await twice(21)').value == 42


async def test_a_token_is_never_ignored_nor_quoted(served, token):
    for address in None, served.socket, f"{served.url}/?token={token}", f"http://me:{token}@127.0.0.1":
        with pytest.raises(ValueError) as raised:
            await computerd.connect(address, token=token).__aenter__()
        assert token not in str(raised.value)
    for bad, words in (None, "a token is needed"), ("a\r\nHost: b", "characters"), (token[:-1], "wrong"):
        with pytest.raises(ComputerdError, match=words):
            await served.connect_with(bad).__aenter__()
    with pytest.raises(Disconnected, match="use http"):
        await computerd.connect(served.url.replace("http", "https"), token=token).__aenter__()


async def test_the_command_line_uses_the_tokens_workspace_and_starts_no_daemon(served, ws, token, tmp_path):
    def command(*words, **variables):
        environment = {**os.environ, "COMPUTERD_STATE_DIR": str(tmp_path / "state"), **variables}
        return subprocess.run([COMMAND, *words], env=environment, capture_output=True, text=True)

    (file := tmp_path / "token").write_text(f"\ufeff{token}\r\n")
    remote = {"COMPUTERD_URL": served.url, "COMPUTERD_TOKEN": token}
    assert command("eval", "--url", served.url, "--token-file", file, "const n = 6; n * 7").stdout == "42\n"
    assert (await ws.repl().eval("n")).value == 6
    assert json.loads(command("sessions", "--json", **remote).stdout)[0]["cells"] == 2
    elsewhere = command("eval", "-w", "default", "1", **remote)
    assert (elsewhere.returncode, "opens only the workspace" in elsewhere.stderr) == (1, True)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        absent = command("eval", "--url", f"http://127.0.0.1:{deaf.getsockname()[1]}", "1", **remote)
    assert (absent.returncode, "Connection refused" in absent.stderr) == (3, True)
    assert not (tmp_path / "state").exists()
