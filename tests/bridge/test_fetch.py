"""`fetch` against servers that these tests start on the loopback interface."""

import asyncio
import gzip
import json
import shutil
import socket
import ssl
import subprocess
import sys
import zlib
from contextlib import AsyncExitStack

import brotli
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from computerd.calls import fetch
from computerd.calls.grants import InForce
from computerd.errors import GuestError


class Site:
    """Answers by path, and remembers what it was asked."""

    def __init__(self):
        self.seen = []
        self.hanging = asyncio.Event()
        self.hung_up = asyncio.Event()

    async def handle(self, request):
        body = await request.read()
        self.seen.append(request.raw_path)
        query = request.query
        match request.path:
            case "/redirect":
                headers = {"Location": query["to"], "Set-Cookie": "session=1"}
                return web.Response(status=int(query.get("status", 302)), headers=headers)
            case "/chain":
                left = int(query["left"])
                return web.Response(status=302 if left else 200, headers={"Location": f"?left={left - 1}"})
            case "/zeros":
                return web.Response(body=bytes(int(query["size"])))
            case "/gzip":
                packed = gzip.compress(bytes(int(query["size"])))
                return web.Response(body=packed, headers={"Content-Encoding": "gzip"})
            case "/encoded":
                return web.Response(
                    body=body, headers=[("Content-Encoding", each) for each in query.getall("as")]
                )
            case "/headers":
                return web.Response(headers={f"x-{n}": "1" for n in range(int(query["count"]))})
            case "/mirror":
                return web.Response(
                    status=418, body=body, headers=[("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
                )
            case "/raw":
                request.transport.write(query["bytes"].encode("latin-1"))
                request.transport.close()
                return web.Response()
            case "/endless":
                await (stream := web.StreamResponse(headers=query)).prepare(request)
                while True:
                    await stream.write(bytes(0 if query else 1 << 16))
                    await asyncio.sleep(0.001)
            case "/hang":
                self.hanging.set()
                try:
                    await asyncio.Future()
                finally:
                    self.hung_up.set()
        headers = {name.lower(): value for name, value in request.headers.items()}
        return web.json_response({"method": request.method, "headers": headers, "body": body.decode()})


@pytest.fixture
async def start_site():
    async with AsyncExitStack() as stack:

        async def start(tls=None):
            site = Site()
            server = RawTestServer(site.handle, host="127.0.0.1")
            await server.start_server(ssl=tls)
            stack.push_async_callback(server.close)
            site.port = server.port
            site.origin = f"{server.scheme}://127.0.0.1:{site.port}"
            return site

        yield start


@pytest.fixture
async def site(start_site):
    return await start_site()


@pytest.fixture(autouse=True)
def resolved(monkeypatch):
    """Stands in for DNS: every name but one is 127.0.0.1. Lists the names asked for."""
    names = []

    def getaddrinfo(host, port, *args, **kwargs):
        names.append(host)
        if host == "missing.test":
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


async def call(url, egress, max_bytes=1 << 20, **fields):
    args, granted = [{"url": url, **fields}], InForce(tuple(egress))
    return await fetch.request(args, workspace="demo", in_force=lambda: granted, max_bytes=max_bytes)


async def echo(url, egress, **fields):
    return json.loads((await call(url, egress, **fields))["body"])


async def failed(url, egress, **fields):
    with pytest.raises(GuestError) as caught:
        await call(url, egress, **fields)
    assert caught.value.name == "TypeError"
    return caught.value


async def test_denied_by_default_before_any_name_is_resolved(site, resolved):
    error = await failed(f"http://api.test:{site.port}/secret", [])
    assert error.code == "ERR_EGRESS_DENIED"
    assert f'add "http://api.test:{site.port}" to `egress` under [workspaces."demo"]' in error.message
    assert (site.seen, resolved) == ([], [])


async def test_an_endless_body_fails_at_the_limit_and_a_huge_one_before_it_is_read(site):
    for path in "endless", "endless?Content-Length=9000000000":
        assert (await failed(f"{site.origin}/{path}", [site.origin])).code == "ERR_FETCH_TOO_LARGE"
    assert (await call(f"{site.origin}/zeros?size=2000", [site.origin], 1000, method="HEAD"))["status"] == 200


async def test_bytes_and_repeated_headers_cross_unchanged(site):
    body = bytes(range(256))
    response = await call(f"{site.origin}/mirror?a=%2F b#part", [site.origin], method="POST", body=body)
    assert (response["status"], response["body"], response["redirected"]) == (418, body, False)
    assert [value for name, value in response["headers"] if name == "set-cookie"] == ["a=1", "b=2"]
    assert site.seen == ["/mirror?a=%2F%20b"]
    assert response["url"] == site.origin + site.seen[0]


async def test_a_name_that_resolves_to_a_private_address_needs_it_named(site):
    name = f"http://api.test:{site.port}"
    error = await failed(name, [name])
    assert (error.code, site.seen) == ("ERR_EGRESS_DENIED", [])
    assert f'add "{site.origin}"' in error.message
    assert (await echo(name, [name, site.origin]))["headers"]["host"] == f"api.test:{site.port}"
    local = f"http://localhost:{site.port}"
    assert (await call(local, [local]))["status"] == 200


async def test_a_redirect_is_checked_for_its_origin_and_its_address(site, start_site):
    other = await start_site()
    name = f"http://api.test:{other.port}"
    for target in (other.origin, name):
        error = await failed(f"{site.origin}/redirect?to={target}", [site.origin, name])
        assert (error.code, other.seen) == ("ERR_EGRESS_DENIED", [])


async def test_credentials_follow_a_redirect_within_the_origin_only(site, start_site):
    other = await start_site()
    egress = [site.origin, other.origin]
    secrets = {"authorization": "Bearer x", "cookie": "mine=1", "x-api-key": "k"}
    headers = [*map(list, secrets.items()), ["Accept", "text/csv"]]
    same = await echo(f"{site.origin}/redirect?to=/", egress, headers=headers)
    assert secrets.items() <= same["headers"].items()
    for target in (other.origin, f"{other.origin}/redirect?to={site.origin}"):
        crossed = await echo(f"{site.origin}/redirect?to={target}", egress, headers=headers)
        assert not secrets.keys() & crossed["headers"].keys()
        assert crossed["headers"]["accept"] == "text/csv"


@pytest.mark.parametrize(
    ("status", "method", "kept"),
    [
        (301, "POST", False),
        (302, "POST", False),
        (302, "PUT", True),
        (303, "PUT", False),
        (307, "POST", True),
    ],
)
async def test_a_redirect_keeps_or_drops_the_body(site, status, method, kept):
    url = f"{site.origin}/redirect?to=/&status={status}"
    seen = await echo(url, [site.origin], method=method, body=b"x", headers=[["content-type", "a/b"]])
    expected = (method, "x", "a/b") if kept else ("GET", "", None)
    assert (seen["method"], seen["body"], seen["headers"].get("content-type")) == expected


async def test_redirect_modes_and_limit(site):
    egress = [site.origin]
    response = await call(f"{site.origin}/chain?left=20", egress)
    assert (response["url"], response["redirected"]) == (f"{site.origin}/chain?left=0", True)
    assert (await failed(f"{site.origin}/chain?left=21", egress)).code == "ERR_FETCH_REDIRECT"
    assert (await call(f"{site.origin}/chain?left=1", egress, redirect="manual"))["status"] == 302
    assert (
        await failed(f"{site.origin}/chain?left=1", egress, redirect="error")
    ).code == "ERR_FETCH_REDIRECT"
    for target in ("data:,x", "http://[", f"http://me:pw@127.0.0.1:{site.port}/"):
        assert (await failed(f"{site.origin}/redirect?to={target}", egress)).code == "ERR_INVALID_URL"


async def test_no_cookie_is_kept_and_no_proxy_or_netrc_is_used(site, start_site, monkeypatch, tmp_path):
    proxy = await start_site()
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", proxy.origin)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    local = f"http://localhost:{site.port}"
    seen = await echo(f"{local}/redirect?to=/", [local, proxy.origin])
    assert seen["headers"].keys() == {"host", "accept", "accept-encoding", "user-agent"}
    assert proxy.seen == []


async def test_the_guest_cannot_frame_or_route_the_message(site):
    headers = [
        ["Host", "other.test"],
        ["Content-Length", "1"],
        ["Transfer-Encoding", "chunked"],
        ["Upgrade", "x"],
    ]
    seen = await echo(site.origin, [site.origin], method="POST", body=b"abc", headers=headers)
    assert (seen["headers"]["host"], seen["body"]) == (f"127.0.0.1:{site.port}", "abc")
    assert not seen["headers"].keys() & {"transfer-encoding", "upgrade", "content-type"}


@pytest.mark.parametrize(
    "fields",
    [
        *({"headers": [["a", value]]} for value in ("1\r\nb: 2", "1\n", "\0", "é", "\ud800", 1)),
        *({"headers": [[name, "1"]]} for name in ("a b", "a:", "", "a\n", "é")),
        *({"method": method} for method in ("GET / HTTP/1.1\r\n", "connect", "TRACE", "", "\ud800", None)),
        {"headers": [["a", "x" * fetch.MAX_HEAD_BYTES]]},
        {"headers": {"a": "1"}},
        {"body": b"x"},
        {"method": "POST", "body": "eA=="},
        {"redirect": "sometimes"},
        {"proxy": "x"},
        {"\ud800": 1},
    ],
)
async def test_a_malformed_request_sends_nothing(site, fields):
    assert (await failed(site.origin, [site.origin], **fields)).code.startswith("ERR_")
    assert site.seen == []


@pytest.mark.parametrize(
    "args", [[], [None], ["x"], [{}], [{"url": 1}], [{"url": "/a"}], [{"url": "\ud800"}]]
)
async def test_malformed_arguments_are_guest_errors(args):
    with pytest.raises(GuestError):
        await fetch.request(args, workspace="demo", in_force=InForce, max_bytes=1)


@pytest.mark.parametrize("path", ["zeros", "gzip"])
async def test_the_body_is_bounded_after_decompression(site, path):
    response = await call(f"{site.origin}/{path}?size=100000", [site.origin], max_bytes=100_000)
    assert response["body"] == bytes(100_000)
    error = await failed(f"{site.origin}/{path}?size=100001", [site.origin], max_bytes=100_000)
    assert error.code == "ERR_FETCH_TOO_LARGE"


ENCODERS = {
    "as=X-Gzip": gzip.compress,
    "as=gzip": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "as=deflate": zlib.compress,
    "as=identity,deflate": lambda data: zlib.compress(data, wbits=-15),
    "as=br": lambda data: brotli.compress(data, quality=1),
    "as=gzip, br": lambda data: brotli.compress(gzip.compress(data)),
    "as=deflate&as=gzip": lambda data: gzip.compress(zlib.compress(data)),
}


@pytest.mark.parametrize("query", ENCODERS)
async def test_an_encoded_body_is_decoded_whole_and_within_the_limit(site, query):
    text = b"some text " * 50_000
    url, egress, packed = f"{site.origin}/encoded?{query}", [site.origin], ENCODERS[query](text)
    assert (await call(url, egress, len(text), method="POST", body=packed))["body"] == text
    assert (await call(url, egress, method="POST", body=b""))["body"] == b""
    for most in (len(text) - 1, 5000):
        error = await failed(url, egress, max_bytes=most, method="POST", body=packed)
        assert error.code == "ERR_FETCH_TOO_LARGE"
    assert (await failed(url, egress, method="POST", body=packed[:-6])).code == "ERR_FETCH_BAD_RESPONSE"


async def test_an_unknown_encoding_is_left_alone(site):
    response = await call(f"{site.origin}/encoded?as=utf-8", [site.origin], method="POST", body=b"plain")
    assert response["body"] == b"plain"


async def test_a_range_is_of_the_plain_bytes_even_after_a_redirect(site):
    seen = await echo(f"{site.origin}/redirect?to=/", [site.origin], headers=[["Range", "bytes=2-5"]])
    assert (seen["headers"]["range"], seen["headers"]["accept-encoding"]) == ("bytes=2-5", "identity")


async def test_many_headers(site):
    response = await call(f"{site.origin}/headers?count=2000", [site.origin])
    assert sum(name.startswith("x-") for name, _ in response["headers"]) == 2000
    assert (await failed(f"{site.origin}/headers?count=2049", [site.origin])).code == "ERR_FETCH_BAD_RESPONSE"


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
async def test_a_request_is_never_sent_twice(site, method):
    error = await failed(f"{site.origin}/raw?bytes=", [site.origin], method=method)
    assert (error.code, len(site.seen)) == ("ECONNRESET", 1)


@pytest.mark.parametrize(
    "reply",
    [
        "nonsense%FF%0D%0A%0D%0A",
        "HTTP/1.1 200 OK%0D%0AContent-Length: 10%0D%0A%0D%0Ashort",
        "HTTP/1.1 200 OK%0D%0AContent-Encoding: gzip%0D%0AContent-Length: 5%0D%0A%0D%0Aplain",
    ],
)
async def test_a_broken_response_is_an_error(site, reply):
    url = f"{site.origin}/raw?bytes={reply.replace('%FF', '%C3%BF')}"
    assert (await failed(url, [site.origin])).code == "ERR_FETCH_BAD_RESPONSE"


async def test_network_errors_carry_node_codes(site):
    missing = f"http://missing.test:{site.port}"
    assert (await failed(missing, [missing])).code == "ENOTFOUND"
    plain = f"https://127.0.0.1:{site.port}"
    assert (await failed(plain, [plain])).code == "ERR_TLS"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert (await failed(origin, [origin])).code == "ECONNREFUSED"


async def test_cancelling_closes_the_connection(site):
    task = asyncio.create_task(call(f"{site.origin}/hang", [site.origin]))
    await site.hanging.wait()
    task.cancel()
    await site.hung_up.wait()
    assert task.cancelled()


def test_aiohttp_is_not_imported_at_start_up():
    code = "import sys, computerd.calls.fetch; sys.exit('aiohttp' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def granting(site):
    return f'[workspaces.demo]\negress = ["{site.origin}"]'


async def test_a_cell_is_told_how_to_get_a_grant(repl, site):
    error = (await repl.eval(f"await fetch('{site.origin}')")).error
    assert (error.name, error.code, site.seen) == ("TypeError", "ERR_EGRESS_DENIED", [])
    assert f'add "{site.origin}" to `egress`' in error.message


async def test_a_cell_fetches_once_and_replays_from_the_log(start_daemon, site):
    daemon = start_daemon(granting(site))
    cell = f"""
        const sent = await fetch("{site.origin}/redirect?status=307&to=/mirror",
                                 {{method: "POST", body: Uint8Array.of(0, 255)}});
        const asked = await fetch(new URL("{site.origin}"),
                                  {{method: "PUT", body: new URLSearchParams("a=1")}});
        const cause = await fetch("{site.origin}/raw?bytes=").catch(error => error.cause.code);
    """
    async with daemon.connect() as client:
        assert (await client.workspace("demo").repl("s").eval(cell)).error is None
        assert (await client.workspace("other").repl("s").eval(cell)).error.code == "ERR_EGRESS_DENIED"
    daemon.restart()
    async with daemon.connect() as client:
        check = """[sent.status, sent.ok, sent.redirected, sent.headers.getSetCookie(), await sent.bytes(),
                    (await asked.json()).body, cause]"""
        result = await client.workspace("demo").repl("s").eval(check)
    assert result.value == [418, False, True, ["a=1", "b=2"], b"\0\xff", "a=1", "ECONNRESET"]
    assert len(site.seen) == 4


async def test_an_abort_ends_the_request_and_frees_the_cell(ws, js, site):
    await ws.grant(egress=[site.origin], limits={"call_timeout_ms": 600_000})
    cell = f"""
        const never = await fetch("{site.origin}/never", {{signal: AbortSignal.abort("no")}}).catch(String);
        const controller = new AbortController();
        const hung = fetch("{site.origin}/hang", {{signal: controller.signal}}).catch(error => error.name);
        await (await import("ws:test")).hanging();
        controller.abort();
        const outcomes = [never, await hung];
    """
    await ws.provide("ws:test", {"hanging": site.hanging.wait})
    await js(cell)
    await site.hung_up.wait()
    assert await js("outcomes") == ["no", "AbortError"]
    assert [each.error for each in await ws.verify()] == [None]
    assert site.seen == ["/hang"]


async def test_a_silent_server_meets_the_call_deadline(ws, repl, site):
    await ws.grant(egress=[site.origin], limits={"call_timeout_ms": 100})
    result = await repl.eval(f"await fetch('{site.origin}/hang')")
    assert "call_timeout_ms" in result.error.message


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_https_needs_a_trusted_certificate(start_daemon, start_site, tmp_path):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    site = await start_site(tls)
    assert ((await failed(site.origin, [site.origin])).code, site.seen) == ("ERR_TLS", [])
    async with start_daemon(granting(site), {"SSL_CERT_FILE": str(certificate)}).connect() as client:
        result = await client.workspace("demo").repl("s").eval(f"(await fetch('{site.origin}')).status")
    assert result.value == 200
