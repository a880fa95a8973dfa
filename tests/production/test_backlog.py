"""A client that asks for much and reads nothing holds only so much of the daemon's memory."""

import asyncio
import contextlib
import random
import select
from types import SimpleNamespace

import psutil
import pytest

import computerd
from computerd.client import link
from computerd.errors import ComputerdError
from tests.production.promises import assert_no_fault, eventually

MIB = 1 << 20


@contextlib.asynccontextmanager
async def deaf_client(daemon):
    """A client whose answers arrive only while the event is set."""
    hearing, relays = asyncio.Event(), []
    hearing.set()

    async def forward(reader, writer, gate):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(MIB):
                await gate()
                writer.write(data)
                await writer.drain()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_unix_connection(daemon.socket, limit=MIB)
        relays.append(asyncio.create_task(forward(reader, requests, lambda: asyncio.sleep(0))))
        relays.append(asyncio.create_task(forward(answers, writer, hearing.wait)))

    path = str(daemon.home / "relay")
    async with await asyncio.start_unix_server(relay, path), computerd.connect(path) as client:
        yield client, hearing
        for task in relays:
            task.cancel()


async def settled_memory(daemon):
    """Once the daemon and its isolates have nothing left that they can do.

    It counts looks, since a stretch of time without work may be a busy machine, or a pause of the relay.
    """
    process, quiet_looks = psutil.Process(daemon.pid), 0
    while quiet_looks < 10:
        await asyncio.sleep(0.01)
        quiet_looks = 0 if has_work(process) else quiet_looks + 1
    return process.memory_info().rss


def has_work(process):
    try:
        tasks = [*(psutil.Process(thread.id) for thread in process.threads()), *process.children()]
        return any(each.status() != psutil.STATUS_SLEEPING for each in tasks)
    except psutil.NoSuchProcess:
        return True


async def length_of(request):
    answer = await request
    return len(getattr(answer, "value", answer))


async def download_length(ws, path):
    lengths = []
    await ws.fs.download(path, SimpleNamespace(write=lambda piece: lengths.append(len(piece))))
    return sum(lengths)


async def nodes_length(ws):
    repl = ws.repl()
    outcome = (await repl._link.call(repl._route, "eval", source="Array(200).fill('x'.repeat(20_000))"))[
        "outcome"
    ]
    return sum(len(node.get("text", "")) for node in outcome["value"]["nodes"])


async def history_length(ws):
    return len((await ws.repl("past").history_page()).entries[0].result.value)


# A request whose answer has so many bytes, and how many of those would hold 600 MB or more.
REQUESTS = {
    "reads": (lambda ws: length_of(ws.fs.read_file("small")), 1_000_000, 800),
    "small downloads": (lambda ws: download_length(ws, "small"), 1_000_000, 800),
    "large downloads": (lambda ws: download_length(ws, "large"), 1_100_000, 800),
    "history": (history_length, 4_000_000, 200),
    "evals": (lambda ws: length_of(ws.repl().eval("'x'.repeat(4e6)")), 4_000_000, 200),
    "evals as nodes": (nodes_length, 4_000_000, 150),
    "repeats": (
        lambda ws: length_of(ws.repl("past").eval("'x'.repeat(4e6)", request_id="r")),
        4_000_000,
        200,
    ),
}


@pytest.mark.parametrize("kind", REQUESTS)
async def test_unread_answers_do_not_pile_up(start_daemon, kind):
    daemon, (request, size, count) = start_daemon(), REQUESTS[kind]
    async with deaf_client(daemon) as (client, hearing), daemon.connect() as other:
        ws = client.workspace("w")
        await ws.fs.write_file("small", random.Random(1).randbytes(1_000_000))
        await ws.fs.write_file("large", random.Random(2).randbytes(1_100_000))
        await ws.repl("past").eval("'x'.repeat(4e6)", request_id="r")
        before = psutil.Process(daemon.pid).memory_info().rss
        hearing.clear()
        answers = asyncio.gather(*(request(ws) for _ in range(count)))
        assert await settled_memory(daemon) - before < 400 * MIB
        assert (await other.workspace("w").fs.stat("small")).size == 1_000_000
        hearing.set()
        assert await answers == [size] * count
    assert_no_fault(daemon)


async def test_a_host_function_is_heard_among_many_large_reads(client):
    ws = client.workspace("reads among calls")
    await ws.fs.write_file("f", bytes(1_000_000))

    async def read_all():
        return sum(await asyncio.gather(*(length_of(ws.fs.read_file("f")) for _ in range(100))))

    await ws.provide("ws:files", {"readAll": read_all})
    cell = ws.repl().eval('import { readAll } from "ws:files"; await Promise.all([readAll(), readAll()])')
    result, alongside = await asyncio.gather(cell, read_all())
    assert [*result.value, alongside] == [100_000_000] * 3


async def test_a_client_that_does_not_read_cannot_keep_a_workspace_from_others(start_daemon):
    daemon = start_daemon("[limits]\ncall_timeout_ms = 500")
    async with deaf_client(daemon) as (client, hearing), daemon.connect() as other:
        hearing.clear()
        stuck = asyncio.gather(*(client.workspace().repl().eval("'x'.repeat(1e7)") for _ in range(20)))
        await settled_memory(daemon)
        theirs = await other.workspace().repl().eval("6 * 7")
        hearing.set()
        kinds = [each.error and each.error.kind for each in await stuck]
    ran = kinds.count(None)
    assert 6 <= ran < 20
    assert kinds == [None] * ran + ["busy"] * (20 - ran)
    assert (theirs.value, theirs.execution_count) == (42, ran + 1)


async def test_cells_that_wait_for_their_client_can_be_cancelled(start_daemon):
    daemon = start_daemon()
    async with deaf_client(daemon) as (client, hearing), daemon.connect() as other:
        hearing.clear()
        stuck = asyncio.gather(*(client.workspace().repl().eval("'x'.repeat(1e7)") for _ in range(20)))
        await settled_memory(daemon)
        await other.workspace().repl().cancel()
        assert (await other.workspace().repl().eval("1")).value == 1
        hearing.set()
        assert (await stuck)[-1].error.kind == "cancelled"


async def test_the_requests_that_wait_on_one_connection(start_daemon):
    daemon, release = start_daemon("[limits]\nmax_waiting_bytes = 1_000_000"), asyncio.Event()
    async with daemon.connect() as client, daemon.connect() as other:
        ws = client.workspace()
        await ws.provide("ws:gate", {"wait": release.wait})
        source = f'import {{ wait }} from "ws:gate"; await wait(); 1 // {"x" * 300_000}'
        accepted = asyncio.gather(*(ws.repl().eval(source) for _ in range(4)))
        await asyncio.sleep(0)
        with pytest.raises(ComputerdError, match="max_waiting_bytes") as raised:
            await ws.repl().eval("1")
        assert raised.value.code == "busy"
        await ws.fs.write_file("f", b"files go on")
        assert (await other.workspace("other").repl().eval("2")).value == 2
        release.set()
        assert [each.value for each in await accepted] == [1] * 4
        assert (await ws.repl().eval("3")).value == 3


async def test_calls_to_a_provider_that_does_not_read_do_not_pile_up(start_daemon):
    daemon, calls = start_daemon("[limits]\ncall_timeout_ms = 50"), []
    async with deaf_client(daemon) as (client, hearing), daemon.connect() as other:
        await client.workspace().provide("ws:t", {"take": lambda text: calls.append(len(text))})
        hearing.clear()
        cell = 'import { take } from "ws:t"; await take("x".repeat(1e7)).catch((error) => error.code)'
        before = psutil.Process(daemon.pid).memory_info().rss
        for _ in range(30):
            assert (await other.workspace().repl().eval(cell)).value == "ETIMEDOUT"
        assert psutil.Process(daemon.pid).memory_info().rss - before < 200 * MIB


async def test_a_look_at_the_heap_waits_for_its_client_too(start_daemon):
    daemon = start_daemon("[limits]\ncall_timeout_ms = 200")
    async with deaf_client(daemon) as (client, hearing), daemon.connect() as other:
        repl = client.workspace().repl()
        await repl.eval("1")
        hearing.clear()
        stuck = asyncio.gather(*(repl.eval("'x'.repeat(1e7)") for _ in range(15)))
        await asyncio.sleep(0)
        looking = asyncio.create_task(repl.variables())
        await settled_memory(daemon)
        assert (await other.workspace().repl().eval("1")).value == 1
        hearing.set()
        await stuck
        with pytest.raises(ComputerdError, match="stopped reading"):
            await looking


async def test_a_client_that_does_not_read_does_not_hold_up_a_stop(start_daemon):
    daemon = start_daemon()
    async with deaf_client(daemon) as (client, hearing):
        hearing.clear()
        evals = (client.workspace().repl().eval("'x'.repeat(1e7)") for _ in range(50))
        stuck = asyncio.gather(*evals, return_exceptions=True)
        await settled_memory(daemon)
        daemon.process.terminate()
        assert await asyncio.to_thread(daemon.process.wait, 30) == 0
    await stuck


async def test_reads_that_wait_for_a_place_do_not_silence_the_client_that_holds_them(start_daemon):
    daemon = start_daemon("[isolates]\nmax_descriptors = 96")
    async with daemon.connect() as client, asyncio.timeout(30):
        spaces = [client.workspace(str(number)) for number in range(100)]
        await asyncio.gather(*(ws.fs.write_file("f", bytes(1_100_000)) for ws in spaces))
        requests = [request for ws in spaces for request in (download_length(ws, "f"), ws.repl().history())]
        assert await asyncio.gather(*requests) == [1_100_000, []] * 100


async def test_a_client_that_dies_with_answers_unread_and_requests_unheard_is_let_go(start_daemon):
    daemon = start_daemon()
    for requests in 1, 500:
        await die_unheard(daemon, requests)


async def die_unheard(daemon, requests):
    process, loop = psutil.Process(daemon.pid), asyncio.get_running_loop()
    async with daemon.connect() as client:
        files = client.workspace().fs
        await files.stat(".")
        transport = link._open[client._link][0].transport
        assert loop.remove_reader(transport.wire._fd)
        asked = [asyncio.create_task(files.stat("."))]
        await eventually(lambda: select.select([transport.wire._fd], [], [], 0)[0])
        process.suspend()
        await eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        written = transport.written
        asked += [asyncio.create_task(files.stat(".")) for _ in range(requests)]
        await eventually(lambda: transport.written >= written + requests and not transport._unsent)
    process.resume()
    await asyncio.gather(*asked, return_exceptions=True)
    async with daemon.connect() as client, asyncio.timeout(10):
        while (await client.status()).connections > 1:
            await asyncio.sleep(0.02)
    assert_no_fault(daemon)
