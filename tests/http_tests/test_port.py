"""What reaches the port before any token counts: settings, TLS, Host and Origin, and bounds."""

import asyncio
import contextlib
import datetime
import ipaddress
import ssl

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from computerd import ComputerdError, Disconnected
from computerd.config import ConfigError, Http
from computerd.server.http.site import Site
from computerd.server.http.strangers import Strangers
from tests.http_tests.serving import HELLO, HttpDaemon, by_hand, eventually, open_session, rpc_request


def certify(folder):
    """Writes a new key and its own certificate. Returns a client's trust in that."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("certified.example")]
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(x509.SubjectAlternativeName(names), False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "chain.pem").write_bytes(certificate.public_bytes(pem))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "key.pem").write_bytes(key.private_bytes(pem, *plain))
    return ssl.create_default_context(cafile=folder / "chain.pem")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"listen": "0.0.0.0:8750"}, "need TLS"),
        ({"listen": "[::]:8750"}, "need TLS"),
        ({"listen": "8750"}, "HOST:PORT"),
        ({"listen": "127.0.0.1:65536"}, "HOST:PORT"),
        ({"key": "key.pem"}, "needs `certificate`"),
        ({"certificate": "absent.pem"}, "absent.pem: No such file"),
        ({"certificate": __file__}, "in PEM"),
        ({"hosts": ("https://a.example",)}, "http.hosts"),
        ({"origins": ("*",)}, "http.origins"),
    ],
)
def test_unsafe_or_malformed_settings_are_refused(settings, words):
    with pytest.raises(ConfigError, match=words):
        Site(Http(**{"listen": "127.0.0.1:0", **settings}))


def test_a_proxy_stands_in_for_tls():
    site = Site(Http("0.0.0.0:8750", behind_proxy=True, hosts=("Repl.Example",)))
    assert [site.has_host(each, "10.0.0.1") for each in ("repl.example:443", "10.0.0.1", "10.0.0.2")] == [
        *(True, True, False)
    ]


async def test_without_http_none_of_it_is_loaded(daemon):
    maps = " ".join(each.path for each in psutil.Process(daemon.pid).memory_maps())
    assert "uvloop" in maps and "httptools" not in maps and "websockets" not in maps


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LOCALHOST:1"}, 200),
        ({"Host": "a.repl.example"}, 200),
        ({"Host": "rebound.example"}, 421),
        ({"Host": "127.0.0.1.rebound.example"}, 421),
        ({"Host": "rebound.example/.repl.example"}, 421),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 421),
        ({"Origin": "https://app.example"}, 200),
        ({"Origin": "https://app.example.other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": ""}, 403),
        ({"Authorization": "Basic YTpi"}, 401),
        ({"Authorization": "Bearer cmpd_wrong"}, 401),
        ({"Padding": "x" * 15_000}, 200),
        ({"Padding": "x" * 17_000}, 431),
    ],
    ids=lambda each: str(each)[:60],
)
async def test_every_request_is_checked_on_both_paths(served, token, headers, status):
    async with by_hand(served, token) as http:
        assert (await http.post("/mcp", json=HELLO)).status_code == 200  # the next shares its connection
        assert (await http.post("/mcp", json=HELLO, headers=headers)).status_code == status
        assert (await http.get("/rpc", headers=headers)).status_code == (426 if status == 200 else status)


async def test_a_listed_origin_may_call_from_a_browser(served, token):
    origin = {"Origin": "https://app.example"}
    async with by_hand(served, token) as http:
        answer = await http.post("/mcp", json=HELLO, headers=origin)
        del http.headers["Authorization"]
        asked = await http.options(
            "/mcp", headers={**origin, "Access-Control-Request-Headers": "authorization"}
        )
    assert answer.headers["Access-Control-Allow-Origin"] == "https://app.example"
    assert (asked.status_code, asked.headers["Access-Control-Allow-Headers"]) == (200, "authorization")


async def test_a_stranger_is_answered_before_its_body_and_logged_once(served):
    heads = {
        b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\nExpect: 100-continue\r\n\r\n": 401,
        b"GET /other?cmpd_x HTTP/1.1\r\nHost: localhost\r\n\r\n": 404,
        b"GET /mcp HTTP/1.1\r\nHost: localhost\r\nHost: other\r\n\r\n": 400,
        b"GET /mcp HTTP/1.0\r\n\r\n": 421,
        b"GET /" + b"a" * 20_000: 431,
        b"\x16\x03\x01 not HTTP": 400,
    }
    lines = served.log.count("\n")
    for head, status in [*heads.items()] * 5:
        async with served.tcp() as (reader, writer):
            writer.write(head)
            assert (await reader.read()).startswith(b"HTTP/1.1 %d " % status)
    assert served.log.count("\n") - lines <= 1


async def test_of_pipelined_requests_the_first_is_answered(served, token):
    async with served.tcp() as (reader, writer):
        request = f"DELETE /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n"
        writer.write(2 * request.encode())
        answers = await reader.read()
    assert (answers.count(b"HTTP/1.1 "), b"Mcp-Session-Id is missing" in answers) == (1, True)


async def test_the_oldest_stranger_makes_way_once_it_has_had_its_moment(monkeypatch):
    strangers, ends = Strangers(2), [asyncio.Future(), asyncio.Future()]
    for end in ends:
        assert strangers.make_room()
        strangers.add(asyncio.wait([end]))
    oldest, newest = strangers._arrived
    assert not strangers.make_room()
    monkeypatch.setattr("computerd.server.http.strangers.GRACE_SECONDS", 0)
    assert strangers.make_room()
    await asyncio.sleep(0)
    assert (oldest.cancelled(), newest.done()) == (True, False)
    strangers.dismiss()


@pytest.fixture(scope="module")
def secure():
    """It has eight seats, two for each workspace."""
    daemon = HttpDaemon('certificate = "chain.pem"\nkey = "key.pem"\nmax_connections = 8')
    daemon.trust = certify(daemon.home)
    yield daemon.start()
    log = daemon.log
    daemon.remove()
    assert "fault" not in log, log


async def test_tls_serves_both_paths_and_a_reload_renews_its_certificate(secure):
    async with secure.connect() as local:
        token = await local.workspace("tls").create_token()
        with pytest.raises(Disconnected, match="not trusted"):
            await secure.connect_with(token).__aenter__()
        async with secure.connect_with(token, ssl=secure.trust) as client:
            (secure.home / "key.pem").write_text("half written")
            with pytest.raises(ComputerdError, match="in PEM"):
                await local.reload()
            secure.trust = certify(secure.home)
            await local.reload()
            await client.workspace().fs.write_file("big", data := bytes(range(256)) * 20_000)
            assert await client.workspace().fs.read_file("big") == data
    async with by_hand(secure, token, secure.trust) as http:
        assert (await http.post("/mcp", json=HELLO, headers={"Host": "certified.example"})).status_code == 200


async def test_neither_strangers_nor_tenants_lock_others_out(secure):
    async with secure.connect() as local, contextlib.AsyncExitStack() as held:

        async def seat(name):
            token = await (local.workspace(name) if name else local).create_token()
            return await held.enter_async_context(secure.connect_with(token, ssl=secure.trust))

        silent = [(await held.enter_async_context(secure.tcp()))[0] for _ in range(40)]
        for name in "aa":
            await seat(name)
        assert await silent[0].read() == b""
        with pytest.raises(ComputerdError, match="its share of connections"):
            await seat("a")
        for name in "bbccdd":
            await seat(name)
        with pytest.raises(ComputerdError, match=r"http\.max_connections") as raised:
            await seat("e")
        assert raised.value.code == "busy"
        assert (await (await seat(None)).status()).pid == secure.pid


async def test_a_shutdown_lets_accepted_cells_answer_on_both_paths(secure):
    started, release = asyncio.Semaphore(0), asyncio.Event()
    source = 'import { pause } from "ws:pause"; await pause(); 6 * 7'

    async def pause():
        started.release()
        await release.wait()

    async def is_stopping():
        return "stopping" in secure.log

    async with contextlib.AsyncExitStack() as held:
        local, tokens = await held.enter_async_context(secure.connect()), []
        for name in "one", "two":
            await local.workspace(name).provide("ws:pause", {"pause": pause})
            tokens.append(await local.workspace(name).create_token())
        client = await held.enter_async_context(secure.connect_with(tokens[0], ssl=secure.trust))
        http = await held.enter_async_context(by_hand(secure, tokens[1], secure.trust))
        session = await open_session(http)
        await held.enter_async_context(http.stream("GET", "/mcp", headers=session))
        call = rpc_request("tools/call", name="eval", arguments={"code": source})
        cells = asyncio.gather(
            client.workspace().repl().eval(source), http.post("/mcp", headers=session, json=call)
        )
        await started.acquire()
        await started.acquire()
        secure.process.terminate()
        await eventually(is_stopping)
        release.set()
        result, answer = await cells
        assert (result.value, "=> 42" in answer.text) == (42, True)
        assert await asyncio.to_thread(secure.process.wait, 30) == 0
