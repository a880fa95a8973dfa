"""Calls through a daemon that does not own their workspace, and answers from one that no longer does."""

import asyncio
import contextlib
import io
import random
import time
import uuid

import httpx2
import pytest

import computerd
from computerd import ComputerdError
from tests.http_tests.serving import by_hand, eventually, open_session, rpc_request

COUNT = "globalThis.n = (globalThis.n ?? 0) + 1"
ASK = 'import { ask } from "ws:host"; await ask()'
THROW_NOTE = """import fs from "node:fs";
    throw Object.assign(new Error(fs.readFileSync("note", "utf8")), { code: "unknown" })"""


def give(cluster, name, daemon):
    """Any earlier owner is deposed, and is not told."""
    statement = """INSERT INTO computerd.workspaces (name, owner)
        SELECT %s, id FROM computerd.daemons WHERE advertise = %s ORDER BY expires_at DESC LIMIT 1
        ON CONFLICT (name) DO UPDATE SET owner = excluded.owner, epoch = nextval('computerd.epochs')"""
    cluster.sql(statement, [name, daemon.url])
    return name


@pytest.fixture
def name(cluster):
    """Of a workspace at the first daemon."""
    return give(cluster, f"é {uuid.uuid4().hex}", cluster[0])


@pytest.fixture
async def via(cluster, name):
    """That workspace through each daemon."""
    async with contextlib.AsyncExitStack() as stack:
        yield [(await stack.enter_async_context(each.connect())).workspace(name) for each in cluster]
    assert not any('"level": "error"' in each.log for each in cluster), [each.log for each in cluster]


async def code_of(call):
    with pytest.raises(ComputerdError) as refusal:
        await call
    return refusal.value.code


async def held_cell(provider, ws, **options):
    """Starts a cell that is in a host function until the returned event is set."""
    entered, release = asyncio.Event(), asyncio.Event()

    async def ask():
        entered.set()
        await release.wait()
        return "done"

    await provider.provide("ws:host", {"ask": ask})
    running = asyncio.ensure_future(ws.repl().eval(ASK, **options))
    await entered.wait()
    return running, release


async def test_files_copies_and_narrowed_capabilities(cluster, via):
    ws, data = via[1], random.Random(1).randbytes(2_500_000)
    await ws.fs.write_file("big", data)
    assert await via[2].read_only().fs.read_file("big") == data
    assert await code_of(ws.read_only().fs.write_file("big", b"")) == "readOnly"
    assert (await ws.read_only().exec('import fs from "node:fs"; fs.writeFileSync("big", "")')).error
    assert await code_of(ws.fs.read_file("absent")) == "ENOENT"
    await ws.export_to(copy := io.BytesIO())
    async with cluster[1].connect() as client:
        twin = client.workspace(give(cluster, uuid.uuid4().hex, cluster[2]))
        await twin.import_from(io.BytesIO(copy.getvalue()))
        assert await twin.fs.read_file("big") == data
        assert await code_of(client.workspace("").sessions()) == "invalid"


async def test_logs_are_live_and_a_cancellation_arrives(via):
    logged = asyncio.Event()
    cell = "console.log('in'); for (;;);"
    running = asyncio.ensure_future(via[1].repl().eval(cell, on_log=lambda _: logged.set()))
    await logged.wait()
    running.cancel()
    assert (await via[2].repl().eval("1")).value == 1
    assert (await via[2].repl().history())[0].result.error.kind == "cancelled"


async def test_a_disconnect_cancels_nothing_and_ends_its_modules(cluster, name, via):
    async with cluster[1].connect() as client:
        await client.workspace(name).provide("ws:brief", {"f": print})
        running, release = await held_cell(via[2], client.workspace(name), request_id="r")
    await asyncio.gather(running, return_exceptions=True)

    async def has_ended():
        return "ws:brief" not in (await via[0].describe()).host_modules

    await eventually(has_ended)
    release.set()
    assert (await via[1].repl().eval(ASK, request_id="r")).value == "done"


async def test_a_host_function_is_refused_what_would_wait_for_it_across_daemons(cluster, name):
    async with cluster[2].connect() as client:
        ws, other = client.workspace(name), client.workspace(give(cluster, uuid.uuid4().hex, cluster[1]))

        async def outer():
            assert await code_of(ws.approve("any")) == "denied"
            return [(await ws.repl().eval("1")).error.kind, (await other.repl().eval(ASK)).value]

        async def inner():
            return (await ws.repl().eval("1")).error.kind

        await ws.provide("ws:host", {"ask": outer})
        await other.provide("ws:host", {"ask": inner})
        assert (await ws.repl().eval(ASK)).value == ["busy", "busy"]


async def test_a_token_has_its_own_rights_at_the_owner(cluster, name, via):
    await via[2].provide("ws:host", {"ask": lambda: "sent"}, approve=["ask"])
    token = await via[0].create_token()
    async with computerd.connect(cluster[1].url, token=token) as client:
        ws = client.workspace()
        assert (await ws.repl().eval(ASK)).error.kind == "waiting"
        [call] = await ws.pending()
        assert not (await ws.describe()).may_approve and await code_of(ws.approve(call.id)) == "denied"
        assert await code_of(ws.provide("ws:host", {"ask": print})) == "exists"
        assert await code_of(client.workspace("other").sessions()) == "denied"
    assert (await via[1].approve(call.id)).value == "sent"
    async with by_hand(cluster[2], token) as http:
        request = rpc_request("tools/call", name="eval", arguments={"code": "6 * 7"})
        assert "42" in (await http.post("/mcp", json=request, headers=await open_session(http))).text


@pytest.mark.parametrize(
    "ask",
    [
        lambda ws: ws.fs.read_file("note"),
        lambda ws: ws.fs.stat("later"),
        lambda ws: ws.sessions(),
        lambda ws: ws.read_only().exec(THROW_NOTE),
        lambda ws: ws.repl().variables(),
        lambda ws: ws.repl().history(),
    ],
)
async def test_a_deposed_owner_answers_no_read(cluster, name, via, ask):
    await via[0].repl().eval("let old = 1")
    await via[0].fs.write_file("note", "old")
    give(cluster, name, cluster[1])
    await via[1].repl().eval("let later = 2")
    for path in "note", "later":
        await via[1].fs.write_file(path, "new")
    [answer] = await asyncio.gather(ask(via[0]), return_exceptions=True)
    assert getattr(answer, "code", None) == "unknown" or answer == await ask(via[1])


@pytest.mark.parametrize("copy", [lambda ws, to: ws.export_to(to), lambda ws, to: ws.fs.download("note", to)])
async def test_a_deposed_owner_sends_no_piece_of_a_copy(cluster, name, via, copy):
    await via[0].fs.write_file("note", "old")
    give(cluster, name, cluster[1])
    assert await code_of(copy(via[0], sink := io.BytesIO())) == "busy"
    assert not sink.getvalue()


async def test_a_deposed_owner_stops_sending_logs(cluster, name, via):
    lines, logged = [], asyncio.Event()

    def on_log(entry):
        lines.append(entry.text)
        logged.set()

    cell = (
        "console.log('mine'); await new Promise((go) => setTimeout(go, 500)); console.log('stale'); for (;;);"
    )
    running = asyncio.ensure_future(via[1].repl().eval(cell, on_log=on_log))
    await logged.wait()
    give(cluster, name, cluster[2])
    assert (await running).error.code == "unknown" and lines == ["mine"]


async def test_a_long_read_is_not_answered_after_a_takeover(cluster, name, via):
    """Another client's commit confirms the owner early in the read."""
    await via[0].fs.write_file("note", "old")
    begun = asyncio.Event()
    script = """import fs from "node:fs"; console.log("begun");
        await new Promise((go) => setTimeout(go, 700)); export default fs.readFileSync("note", "utf8")"""
    reading = asyncio.ensure_future(via[0].read_only().exec(script, on_log=lambda _: begun.set()))
    await begun.wait()
    await via[2].fs.write_file("other", "")
    give(cluster, name, cluster[1])
    await via[1].fs.write_file("note", "new")
    assert await code_of(reading) == "unknown"


@pytest.mark.parametrize("at", [0, 1])
async def test_no_log_follows_a_revocation_at_another_daemon(cluster, via, at):
    token, lines, logged = await via[0].create_token(), [], asyncio.Event()

    def on_log(entry):
        lines.append(entry.text)
        logged.set()

    cell = """import fs from "node:fs"; console.log("before");
        while (!fs.existsSync("revoked")) await new Promise((go) => setTimeout(go, 1));
        console.log("after"); await new Promise((go) => setTimeout(go, 50))"""
    async with computerd.connect(cluster[at].url, token=token) as tenant, cluster[2].connect() as admin:
        running = asyncio.ensure_future(tenant.workspace().repl().eval(cell, on_log=on_log))
        await logged.wait()
        await admin.revoke_token(token)
        await via[0].fs.write_file("revoked", "")
        with pytest.raises((computerd.Disconnected, ComputerdError), match="revoked"):
            await running
        assert lines == ["before"]


async def test_a_deposed_owner_gives_no_stored_result(cluster, name, via):
    await via[0].repl().eval("1", request_id="r")
    give(cluster, name, cluster[1])
    await via[1].repl().reset()
    assert await code_of(via[0].repl().eval("1", request_id="r")) in ("unknown", "invalid")


class Trickle:
    """A slow file of zeros, which ends when it is told to."""

    def __init__(self):
        self.size, self.has_ended = 0, False

    def read(self, size):
        time.sleep(0.02)
        piece = b"" if self.has_ended else bytes(min(size, 100_000))
        self.size += len(piece)
        return piece

    async def flows(self):
        before = self.size
        await eventually(lambda: self.size > before + 200_000)


async def test_an_upload_that_loses_its_owner_is_busy_and_leaves_nothing(cluster, name, via):
    uploading = asyncio.ensure_future(via[1].fs.upload("endless", source := Trickle()))
    await source.flows()
    give(cluster, name, cluster[2])
    assert await code_of(uploading) == "busy" and await via[2].fs.list() == []


async def test_a_handover_keeps_order_modules_and_copies(cluster, name, via):
    await via[1].provide("ws:host", {"ask": lambda: "still here"})
    repl, answers = via[2].repl(), []
    await repl.eval(COUNT)
    uploading = asyncio.ensure_future(via[1].fs.upload("slow", source := Trickle()))
    await source.flows()
    looping, other = asyncio.Event(), via[2].repl("other")
    endless = asyncio.ensure_future(other.eval("console.log(1); for (;;);", on_log=lambda _: looping.set()))
    await looping.wait()
    cluster[0].process.terminate()
    await eventually(lambda: cluster.sql("SELECT id FROM computerd.daemons WHERE is_stopping"))
    await source.flows()
    source.has_ended = True
    await uploading
    await asyncio.sleep(0.05)
    answers.append((await asyncio.gather(repl.eval(COUNT), other.cancel()))[0])
    assert (await endless).error.kind == "cancelled"
    while cluster[0].alive:
        answers += await asyncio.gather(*(repl.eval(COUNT) for _ in range(10)))
    assert [each.value for each in answers] == list(range(2, len(answers) + 2))
    assert (await repl.eval(ASK)).value == "still here"
    assert await via[2].fs.read_file("slow") == bytes(source.size)
    await via[1].delete()
    give(cluster, name, cluster[2] if cluster.owner_of(name) is cluster[1] else cluster[1])
    assert not (await via[2].describe()).host_modules


async def test_a_frozen_owner_leaves_a_call_unknown_and_a_retry_settles_it(cluster, name, via):
    await via[0].provide("ws:local", {"ask": lambda: "back"})
    running, release = await held_cell(via[1], via[2], request_id="r")
    cluster[0].freeze()
    assert await code_of(running) == "unknown"
    release.set()
    assert (await via[2].repl().eval(ASK, request_id="r")).error.kind == "interrupted"
    assert (await via[2].repl().eval(ASK)).value == "done"
    cluster[0].wake()

    async def is_back():
        return (await via[2].repl().eval(ASK.replace("ws:host", "ws:local"))).value == "back"

    await eventually(is_back)


async def test_probes_need_no_token(cluster):
    async with httpx2.AsyncClient(
        base_url=cluster[1].url, headers={"Host": "pod"}, trust_env=False, timeout=30
    ) as http:
        assert [(await http.get(path)).status_code for path in ("/healthz", "/readyz", "/rpc")] == [
            200,
            200,
            421,
        ]
