"""Daemons know each other by the cluster's secret, and nobody else learns it."""

import asyncio
import contextlib
import functools

import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import InvalidStatus

from computerd import ComputerdError
from computerd.ownership import Daemon
from computerd.server.forwarding.credentials import PROOF_HEADER, Credentials
from computerd.server.forwarding.links import Dialer, Pulse, Unreachable
from tests.cluster.test_forwarding import give
from tests.http_tests.test_port import certify


def test_a_proof_opens_one_daemon_once():
    sender, receiver = Credentials("secret"), Credentials("secret")
    first, second = (sender.authorization("b", b"its own", None) for _ in range(2))
    wrong = [
        (Credentials("guess").authorization("b", b"", None), "b", b"its own"),
        (first.replace(" ey", " eY"), "b", b"its own"),
        (first, "c", b"its own"),
        (first, "b", b"another's"),
        ("Computerd-Daemon é", "b", b""),
    ]
    for each in wrong:
        with pytest.raises(ComputerdError):
            receiver.check(*each)
    assert [receiver.check(each, "b", b"its own") for each in (second, first)] == [None, None]
    with pytest.raises(ComputerdError, match="used"):
        receiver.check(first, "b", b"its own")


async def test_whatever_answers_at_a_stale_address_gets_no_secret_and_no_call():
    heard = []

    def echo_proof(_, request, response):
        heard.append(request.headers["Authorization"])
        response.headers[PROOF_HEADER] = heard[0].rpartition(".")[2]

    async def listen(socket):
        with contextlib.suppress(Exception):
            heard.append(await socket.recv())

    async with serve(listen, "127.0.0.1", 0, process_response=echo_proof) as server:
        stale = Daemon("gone", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        with pytest.raises(Unreachable, match="not a daemon of this cluster"):
            await Dialer(Credentials("the-secret"), Pulse(60), 60).dial(stale, None)
    assert len(heard) == 1 and "the-secret" not in heard[0]


async def test_tls_between_daemons_needs_no_authority(start_cluster):
    cluster = start_cluster(0)
    for each in cluster.add(), cluster.add():
        trust, each.url = certify(each.home), each.url.replace("http:", "https:")
        text = each.config_file.read_text().replace('"http://', '"https://')
        each.config_file.write_text(
            text.replace("[http]", '[http]\ncertificate = "chain.pem"\nkey = "key.pem"')
        )
    front, owner = await asyncio.to_thread(cluster.start)
    async with front.connect() as client:
        assert (await client.workspace(give(cluster, "w", owner)).repl().eval("6 * 7")).value == 42
        assert (await client.status()).open_workspaces == 0
        token = await client.create_token()
    [(owner_id,)] = cluster.sql("SELECT id FROM computerd.daemons WHERE advertise = %s", [owner.url])
    dial = functools.partial(connect, f"wss://{owner.address}/rpc", ssl=trust, proxy=None)
    with pytest.raises(InvalidStatus, match="401"):
        await dial(
            additional_headers={"Authorization": Credentials(token).authorization(owner_id, b"", None)}
        )
