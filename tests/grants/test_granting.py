"""Grants: given, read back, taken away, in force at once, and ended with their workspace."""

import asyncio
import io

import pytest

import computerd
from computerd import ComputerdError
from computerd.client.grants import Granted
from tests.cli.conftest import Commands

A, B = "https://a.test", "https://b.test"
NOTHING = Granted([], False, {}, {}, [], False)


async def refusal(call):
    with pytest.raises(ComputerdError) as raised:
        await call
    return raised.value


async def test_each_argument_replaces_its_earlier_value_unless_it_adds(ws):
    await ws.grant(egress=["HTTPS://A.test:443/", A], headers={A: {"K": "1"}}, limits={"max_calls": 5})
    await ws.grant(container=True)
    assert await ws.granted() == Granted([A], True, {A: ["K"]}, {"max_calls": 5}, [], False)
    await ws.grant(
        egress=[B], headers={A: {"k": "2", "L": "3"}, B: {"M": "4"}}, limits={"timeout_ms": 9}, add=True
    )
    limits = {"max_calls": 5, "timeout_ms": 9}
    assert await ws.granted() == Granted([A, B], True, {A: ["k", "L"], B: ["M"]}, limits, [], False)
    offer = await ws.describe()
    assert (offer.egress, offer.timeout_ms) == ([A, B], 9)
    await ws.revoke(egress=[A], headers={A: ["K"]}, limits=["max_calls"], container=True)
    await ws.revoke(headers=[B])
    assert await ws.granted() == Granted([B], False, {A: ["L"]}, {"timeout_ms": 9}, [], False)
    for mistake in {"egress": [B, A]}, {"headers": [B]}, {"limits": ["max_calls"]}:
        assert (await refusal(ws.revoke(**mistake))).code == "notFound"
    assert (await ws.granted()).egress == [B]
    await ws.grant(egress=[], headers={}, limits={})
    assert await ws.granted() == NOTHING


async def test_a_bad_grant_changes_nothing_and_quotes_no_secret(ws):
    origins = f"{A}/path", "*", "https://*.test", "ftp://a.test", "https://me:hush-hush@a.test", ""
    values = "hush-hush\r\nHost: b", "hush-hush\n", "hush-hush\0", "hush-hush é", "", "hush-hush" * 1000
    names = "Host", "content-length", "Connection", "Accept-Encoding", "K: hush-hush", "K\r\nL", ""
    limits = {"max_payload_bytes": 1}, {"nonsense": 1}, {"timeout_ms": 0}, {"timeout_ms": 1 << 32}
    for bad in (
        *({"egress": [each]} for each in origins),
        *({"headers": {each: {"K": "hush-hush"}}} for each in origins),
        *({"headers": {A: {"K": each}}} for each in values),
        *({"headers": {A: {each: "hush-hush"}}} for each in names),
        {"headers": {A: {"K": "hush-hush", "k": "hush-hush"}}},
        {"egress": [f"https://{n}.test" for n in range(1001)]},
        *({"limits": each} for each in (*limits, {"max_calls": -1}, {"max_heap_bytes": 1 << 40})),
    ):
        error = await refusal(ws.grant(container=True, **bad))
        assert (error.code, "hush" in error.message) == ("invalid", False), bad
    with pytest.raises(TypeError):
        await ws.grant(egress=A)
    assert (await refusal(ws.read_only().grant(container=True))).code == "readOnly"
    assert await ws.granted() == NOTHING


async def test_a_change_reaches_a_running_cell_and_its_redirects(ws, repl, api, other):
    await ws.grant(egress=[api.origin], headers={api.origin: {"K": "first"}})
    cell = f"""const code = url => fetch(url).then(r => r.status, error => error.code);
        [await code("{api.origin}/hold?to=/"), await code("{other.origin}"), await code("{api.origin}")]"""
    running = asyncio.create_task(repl.eval(cell))
    await api.arrived.wait()
    await ws.grant(egress=[other.origin], headers={other.origin: {"K": "second"}})
    api.released.set()
    assert (await running).value == ["ERR_EGRESS_DENIED", 200, "ERR_EGRESS_DENIED"]
    assert [sent["K"] for _, sent in api.seen + other.seen] == ["first", "second"]


async def test_limits_reach_an_open_workspace_and_no_other(client, ws, repl, js):
    neighbour = client.workspace(f"{ws.name}-2")
    await js(
        "import fs from 'node:fs'; fs.writeFileSync('big', new Uint8Array(2 << 20).map((_, n) => n * n / 7))"
    )
    for limits, cell, code in (
        ({"max_calls": 1}, "fs.statSync('/'), fs.statSync('/'), 1", "max_calls"),
        ({"max_source_bytes": 10}, "1 + 1 + 1 + 1", "max_source_bytes"),
        ({"max_heap_bytes": 16 << 20}, "new Uint8Array(32 << 20).length", "max_heap_bytes"),
        ({"max_session_cells": 1}, "1", "max_session_cells"),
        ({"max_workspace_bytes": 4096}, "1", "max_workspace_bytes"),
    ):
        await ws.grant(limits=limits)
        error = (await repl.eval(cell)).error
        assert error.kind == "limit"
        assert code in error.message
        assert (await neighbour.repl().eval(f"import fs from 'node:fs'; {cell}")).error is None
        await ws.grant(limits={})
        await js(cell)
    await ws.grant(limits={"timeout_ms": 20, "max_timeout_ms": 5000, "max_queued_evals": 1})
    assert (await repl.eval("1", timeout_ms=5001)).error.code == "max_timeout_ms"
    results = await asyncio.gather(*(repl.eval("for (;;);") for _ in range(3)))
    assert [each.error.kind for each in results] == ["timeout", "timeout", "busy"]
    await neighbour.delete()


async def test_an_import_grants_nothing_and_a_deletion_ends_all(client, ws, js):
    await js("1")
    await ws.grant(egress=[A], container=True, headers={A: {"K": "v"}}, limits={"max_calls": 5})
    await ws.create_token()
    await ws.export_to(export := io.BytesIO())
    await ws.delete()
    await ws.import_from(io.BytesIO(export.getvalue()))
    assert (await ws.granted(), await ws.tokens(), (await ws.describe()).egress) == (NOTHING, [], [])

    fileless = client.workspace(f"{ws.name}-2")
    for give in lambda: fileless.grant(egress=[A]), fileless.create_token:
        await give()
        assert [each.bytes for each in await client.workspaces() if each.name == fileless.name] == [0]
        await fileless.delete()
        assert (await fileless.granted(), await fileless.tokens()) == (NOTHING, [])
        assert (await refusal(fileless.delete())).code == "notFound"


async def test_grants_made_at_once_are_all_kept(ws):
    origins = [f"https://{n}.test" for n in range(20)]
    await asyncio.gather(*(ws.grant(egress=[each], add=True) for each in origins))
    assert sorted((await ws.granted()).egress) == sorted(origins)


def test_the_commands_and_the_blocking_client(daemon, monkeypatch):
    cli = Commands(daemon.socket)
    monkeypatch.setenv("THE_KEY", "hush-2")
    cli("grant", "--egress", A, "--container", "--limit", "timeout_ms=5_000")
    shown = cli(
        "grant", "--egress", B, "--header", A, "K", "--header-env", B, "L", "THE_KEY", input="hush-1\r\n"
    )
    assert f"{A} K" in shown.stdout
    assert "hush" not in shown.output
    for bad in (), ("--limit", "timeout_ms"), ("--header", A, "K: hush"), ("--header-env", A, "K", "hush"):
        assert "hush" not in cli("grant", *bad, status=2).output
    cli("revoke", "--egress", A, "--header", A, "k")
    assert cli.json("grants") == vars(Granted([B], True, {B: ["L"]}, {"timeout_ms": 5000}, [], False))
    cli("revoke", "--all")

    text = cli.bare(
        "token", "create", *cli.target, "--read-only", "--label", "ui", "--expires-in", "2h"
    ).stdout
    with computerd.connect_blocking(daemon.socket) as client:
        ws = client.workspace(cli.workspace)
        [info] = ws.tokens()
        assert (info.label, info.read_only, round(info.expires_at - info.created_at)) == ("ui", True, 7200)
        assert info.id in cli.bare("token", "list", *cli.target).stdout
        cli.bare("token", "revoke", *cli.socket, "-", input=text)
        assert (ws.tokens(), ws.granted()) == ([], NOTHING)
    cli.bare("token", "create", *cli.target, "--admin", status=2)


async def test_a_session_over_a_lowered_heap_limit_replays_and_can_shrink(ws, repl, js):
    await js("let big = new Uint8Array(64 << 20)")
    await ws.grant(limits={"max_heap_bytes": 16 << 20})
    assert (await repl.eval("1")).error.code == "max_heap_bytes"
    assert [each.error for each in await ws.verify()] == [None]
    assert await js("const size = big.length; big = null; size") == 64 << 20
