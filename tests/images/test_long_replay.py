"""A replay belongs to its session. SIGSTOP makes it last for as long as a test needs."""

import asyncio
import contextlib
import io
import sqlite3

import psutil
import pytest
from mcp import Client

import computerd
from computerd.mcp_server.server import serving
from tests.daemons import Daemon
from tests.images.helpers import noting, resumed
from tests.production.promises import SPARES, assert_no_fault, assert_no_leak, eventually, heard

CELLS = 3
SLOW = "for (let i = 0; i < 25e6; i++); globalThis.n = (globalThis.n ?? 0) + 1"


@pytest.fixture(scope="module")
def history():
    """The file of a workspace whose session has run the slow cells."""
    maker, exported = Daemon().start(), io.BytesIO()
    try:
        with computerd.connect_blocking(maker.socket) as client:
            for _ in range(CELLS):
                client.workspace("w").repl().eval(SLOW)
            client.workspace("w").export_to(exported)
    finally:
        maker.remove()
    return exported.getvalue()


@pytest.fixture
def daemon(start_daemon, history):
    started = start_daemon("[isolates]\nmax_image_bytes = 0")
    started.file_of("w").write_bytes(history)
    yield started
    assert_no_fault(started)


@contextlib.asynccontextmanager
async def frozen_replay(daemon, begin):
    """Gives the task of `begin`, and the isolate that replays for it."""
    await eventually(lambda: len(daemon.isolates()) == 1 + SPARES)
    task, spares = asyncio.ensure_future(begin()), daemon.isolates()[1:]
    await eventually(lambda: any(each.cpu_times().user > 0.05 for each in spares))
    replaying = max(spares, key=lambda each: each.cpu_times().user)
    replaying.suspend()
    try:
        yield task, replaying
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            replaying.resume()


async def test_a_cancelled_request_leaves_it_running_and_the_next_joins_it(daemon):
    async with daemon.connect() as client:
        repl, replays = client.workspace("w").repl(), []
        async with frozen_replay(daemon, lambda: repl.eval("n = 100")) as (first, isolate):
            await repl.cancel()
            assert (await first).error.kind == "cancelled"
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.2):
                    await repl.eval("n = 200")
            joining = asyncio.ensure_future(repl.eval("n", on_replay=noting(replays)))
            await eventually(lambda: replays)
        assert (await joining).value == CELLS
        assert isolate.is_running() and replays[0][1] == CELLS


@pytest.mark.parametrize("request_kind", ["eval", "variables", "verify"])
async def test_it_holds_up_no_other_session_and_its_own_keep_their_order(daemon, request_kind):
    async with daemon.connect() as client:
        ws = client.workspace("w")
        repl = ws.repl()
        begin = {"eval": lambda: repl.eval("n"), "variables": repl.variables, "verify": ws.verify}[
            request_kind
        ]
        async with frozen_replay(daemon, begin) as (first, _):
            behind = asyncio.gather(repl.eval("n += 10"), repl.fork("copy"), ws.repl("copy").eval("n * 2"))
            await heard(client)
            assert (await ws.repl("other").eval("6 * 7")).value == 42
            assert (await ws.exec("export default 1")).value == 1
            assert not first.done() and not behind.done()
        added, _, doubled = await behind
        assert (added.value, doubled.value) == (CELLS + 10, 2 * (CELLS + 10))


@pytest.mark.parametrize("change", ["rewind", "delete", "stop"])
async def test_it_ends_when_it_is_no_longer_wanted(daemon, change):
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        async with frozen_replay(daemon, lambda: repl.eval("n")) as (first, isolate):
            await repl.cancel()
            await first
            await {"rewind": lambda: repl.rewind(1), "delete": repl.delete, "stop": client.stop}[change]()
            await eventually(lambda: not isolate.is_running())
        if change != "stop":
            assert (await repl.eval("globalThis.n")).value == (1 if change == "rewind" else None)
    if change != "stop":
        await assert_no_leak(daemon)


async def test_a_look_that_was_given_up_does_not_delay_a_reset(daemon):
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        async with frozen_replay(daemon, repl.variables) as (looking, isolate):
            looking.cancel()
            await repl.reset()
            await eventually(lambda: not isolate.is_running())


async def test_a_divergence_that_nobody_waited_for_is_told_to_the_next_request(daemon):
    with contextlib.closing(sqlite3.connect(daemon.file_of("w"), isolation_level=None)) as db:
        db.execute("UPDATE cells SET digest = x'07' WHERE digest = x'03'")
    async with daemon.connect() as client:
        repl, replays = client.workspace("w").repl(), []
        async with frozen_replay(daemon, lambda: repl.eval("n")) as (first, isolate):
            await repl.cancel()
            await first
        await eventually(lambda: not isolate.is_running())
        assert (await repl.eval("n", on_replay=noting(replays))).error.kind == "diverged"
        assert replays == []
        await repl.rewind(2)
        assert await resumed(repl, "n") == (2, 0)


async def test_mcp_reports_progress_even_within_one_cell(daemon):
    reports = []

    async def on_progress(progress, total, message):
        reports.append((progress, total, message))

    async with serving(daemon.socket, "w", "main", 10_000) as server, Client(server) as model:
        call = model.call_tool("eval", {"code": "n"}, progress_callback=on_progress)
        async with frozen_replay(daemon, lambda: call) as (answer, _):
            await eventually(lambda: len(reports) >= 2)
        assert (await answer).content[0].text.endswith(str(CELLS))
    assert reports[0] == (0, CELLS, "Replaying the session: 0 of 3 cells")
    numbers = [progress for progress, _, _ in reports]
    assert numbers == sorted(set(numbers)) and numbers[1] < 1
