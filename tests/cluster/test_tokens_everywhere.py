"""Tokens and grants, as the clients of several daemons meet them."""

import asyncio
import json

import aiohttp
import pytest

import computerd
from computerd.errors import ComputerdError, Disconnected
from tests.http_tests.serving import HELLO
from tests.production.promises import eventually


@pytest.fixture(scope="module")
def pair(start_module_cluster):
    return start_module_cluster(2, lease_seconds=1)


@pytest.fixture
def cluster(pair):
    return pair.start()


async def greet(daemon, token):
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    async with aiohttp.request("POST", f"{daemon.url}/mcp", json=HELLO, headers=headers) as response:
        return response.status, await response.text()


async def refused(work):
    with pytest.raises((ComputerdError, Disconnected)):
        result = await work
        if error := getattr(result, "error", None):
            raise ComputerdError(error.kind, error.message)


async def test_a_token_works_everywhere_at_once_and_ends_everywhere(cluster):
    async with cluster[0].connect() as admin:
        ws = admin.workspace("tenant")
        await ws.repl().eval("let n = 0")
        owner, other = cluster.owner_and_another("tenant")
        for daemon in owner, other:
            token = await ws.create_token()
            status, text = await greet(daemon, token)
            assert status == 200 and "serverInfo" in text
            async with computerd.connect(daemon.url, token=token) as tenant:
                assert (await tenant.workspace().repl().eval("++n")).error is None
                await ws.revoke_token(token)
                await eventually(lambda: tenant.closed)
            assert (await greet(daemon, token))[0] == 401
        assert (await ws.repl().eval("n")).value == 2


@pytest.mark.parametrize("at_owner", [True, False])
async def test_a_frozen_daemon_does_nothing_for_a_token_that_was_revoked_meanwhile(cluster, at_owner):
    name = f"frozen {at_owner}"
    async with cluster[0].connect() as admin:
        await admin.workspace(name).repl().eval("let n = 0")
        token = await admin.workspace(name).create_token()
    frozen, awake = cluster.owner_and_another(name)[:: 1 if at_owner else -1]
    async with awake.connect() as admin, computerd.connect(frozen.url, token=token) as tenant:
        ws = tenant.workspace()
        assert (await ws.repl().eval("++n")).value == 1
        frozen.freeze()
        try:
            await admin.revoke_token(token)
            asking = asyncio.gather(
                refused(ws.repl().eval("++n")), refused(ws.sessions()), greet(frozen, token)
            )
            await asyncio.sleep(0.05)
        finally:
            frozen.wake()
        assert (await asking)[2][0] == 401
        assert (await admin.workspace(name).repl().eval("n")).value == 1


async def test_a_cell_that_outlasts_its_token_is_not_answered(cluster):
    called, released = asyncio.Event(), asyncio.Event()

    async def hold():
        called.set()
        await released.wait()

    async with cluster[0].connect() as admin:
        ws = admin.workspace("slow")
        await ws.provide("ws:gate", {"hold": hold})
        token = await ws.create_token()
        owner, other = cluster.owner_and_another("slow")
        async with other.connect() as revoker, computerd.connect(owner.url, token=token) as tenant:
            cell = tenant.workspace().repl().eval('import { hold } from "ws:gate"; await hold(); "secret"')
            asking = asyncio.ensure_future(refused(cell))
            await called.wait()
            await revoker.revoke_token(token)
            released.set()
            await asking


async def test_a_good_token_is_told_to_come_back_while_postgres_is_away(cluster):
    async with cluster[0].connect() as admin:
        token = await admin.create_token()
    async with computerd.connect(cluster[1].url, token=token) as client:
        with cluster.postgres.away():
            status, text = await greet(cluster[1], token)
            assert status == 503 and "try again later" in json.loads(text)["error"]["message"]
            with pytest.raises(ComputerdError, match="try again later") as raised:
                await client.tokens()
            assert raised.value.code == "busy"
            with pytest.raises(ComputerdError, match="try again later"):
                await computerd.connect(cluster[1].url, token=token).__aenter__()
        async with asyncio.timeout(30):
            while (await greet(cluster[1], token))[0] != 200:
                await asyncio.sleep(0.05)
        assert len(await client.tokens()) >= 1


async def test_a_new_owner_has_the_grants_and_a_deletion_ends_them(cluster):
    async with cluster[0].connect() as admin:
        ws = admin.workspace("granted")
        await ws.repl().eval("1")
        owner, other = cluster.owner_and_another("granted")
        token = await ws.create_token()
        await ws.grant(limits={"max_source_bytes": 5})
        owner.wipe()
    async with other.connect() as admin:
        ws = admin.workspace("granted")
        assert (await ws.repl().eval("1 + 1 + 1")).error.code == "max_source_bytes"
        await ws.delete()
        assert (await ws.repl().eval("1 + 1 + 1")).value == 3
        assert (await greet(other, token))[0] == 401
