"""A command reaches the origins that `fetch` may, and no other. Every server is the test's own."""

import asyncio
import io
import socket
import ssl
import subprocess
import tarfile
import zipfile
from contextlib import AsyncExitStack, closing

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from computerd.calls.container.proxy import Proxy
from tests.container.helpers import needs, out

pytestmark = needs("curl")
HOST = "127.0.0.2"  # not the command's own `localhost`, so its requests go to the proxy


@pytest.fixture
async def serve():
    """Starts a server of `files`, which are by path. It remembers the requests."""
    async with AsyncExitStack() as servers:

        async def start(files, host=HOST, tls=None):
            async def handle(request):
                server.seen.append((request.raw_path, request.host, await request.read()))
                body = files.get(request.path)
                kind = "text/html" if request.path.endswith("/") else "application/octet-stream"
                return web.Response(body=body, status=404 if body is None else 200, content_type=kind)

            server = RawTestServer(handle, host=host)
            await server.start_server(ssl=tls)
            servers.push_async_callback(server.close)
            server.seen, server.origin = [], f"{server.scheme}://{host}:{server.port}"
            return server

        yield start


async def test_only_granted_origins_are_reached_and_only_under_their_own_name(ws, serve):
    granted, other = await serve({"/a": b"yes"}), await serve({"/a": b"no"})
    await ws.grant(egress=[granted.origin])
    command = f"curl -s -H 'Host: elsewhere' -d body '{granted.origin}/a?q=1' {other.origin}/a"
    result = await ws.sh(command)
    assert result.stdout.startswith("yescomputerd: this workspace may not reach")
    assert f"may not reach {other.origin}" in result.stderr
    assert granted.seen == [("/a?q=1", f"{HOST}:{granted.port}", b"body")]
    assert await out(ws, f"curl -s --proxytunnel {granted.origin}/a") == "yes"
    for way in "--proxytunnel", "--noproxy '*'":
        assert (await ws.sh(f"curl -s {way} {other.origin}/a")).exit_code
    await ws.grant(egress=[])
    assert (await ws.sh(f"curl -sf {granted.origin}/a")).exit_code
    assert not other.seen and len(granted.seen) == 2


async def test_withdrawing_a_grant_ends_a_connection_that_is_open(ws):
    with socket.create_server((HOST, 0)) as silent:
        silent.setblocking(False)
        await ws.grant(egress=[origin := "http://{}:{}".format(*silent.getsockname())])
        waiting = asyncio.create_task(ws.sh(f"curl -s {origin}"))
        with (await asyncio.get_running_loop().sock_accept(silent))[0]:
            await ws.grant(egress=[])
            assert (await waiting).exit_code in (52, 56)  # curl's, for a connection that ended early


async def test_a_name_for_a_private_address_needs_a_grant_of_that_address(serve, monkeypatch):
    server, resolve = await serve({"/": b"private"}), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve(HOST, *rest))
    granted = [f"http://decoy.test:{server.port}"]
    proxy = Proxy(lambda: granted)

    async def ask():
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(f"GET {granted[0]}/ HTTP/1.0\r\n\r\n".encode())
        with closing(writer):
            return await reader.read()

    with socket.create_server((HOST, 0)) as listener:
        proxy.start([listener.fileno()])
        assert f"resolves to {HOST}".encode() in await ask() and not server.seen
        granted.append(server.origin)
        assert (await ask()).endswith(b"private")
        await proxy.close()


async def test_localhost_is_the_commands_own_except_at_a_granted_port(ws, serve):
    granted, other = await serve({"/": b"host"}, host="127.0.0.1"), await serve({"/": b""}, host="127.0.0.1")
    await ws.grant(egress=[granted.origin])
    assert await out(ws, f'curl -s {granted.origin}; curl -s {other.origin}; echo " $?"') == "host 7\n"


@needs("openssl")
async def test_tls_and_large_bodies_pass_through(ws, serve, tmp_path):
    make = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run(
        [*make.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    server = await serve({"/": bytes(20 << 20)}, tls=tls)
    await ws.grant(egress=[server.origin])
    await ws.fs.write_file("cert", (tmp_path / "cert").read_bytes())
    assert await out(ws, f"curl -s --cacert cert {server.origin} | wc -c") == f"{20 << 20}\n"


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


@needs("npm")
async def test_npm_installs_a_package_that_a_cell_then_imports(ws, js, serve):
    package = {
        "package/package.json": b'{"name":"six","version":"1.0.0"}',
        "package/index.js": b"module.exports = 6",
    }
    files = {"/six.tgz": archive(package)}
    registry = await serve(files)
    version = f'{{"name":"six","version":"1.0.0","dist":{{"tarball":"{registry.origin}/six.tgz"}}}}'
    files["/six"] = (
        f'{{"name":"six","dist-tags":{{"latest":"1.0.0"}},"versions":{{"1.0.0":{version}}}}}'.encode()
    )
    await ws.grant(egress=[registry.origin])
    await out(ws, f"npm install --no-audit --registry {registry.origin} six")
    assert await js("import six from 'six'; six * 7") == 42


@needs("pip3", "git")
async def test_pip_installs_a_package_and_git_clones(ws, serve, tmp_path):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("seven.py", "print(7)")
        files.writestr("seven-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: seven\nVersion: 1\n")
        files.writestr("seven-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        files.writestr("seven-1.dist-info/RECORD", "")
    commit = "git -c user.name=t -c user.email=t@localhost commit -qm 1"
    subprocess.run(
        f"git init -q; echo 8 > f; git add f; {commit}; git update-server-info", shell=True, cwd=tmp_path
    )
    served = {
        f"/{path.relative_to(tmp_path)}": path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    }
    name = "/seven-1-py3-none-any.whl"
    server = await serve(
        served | {"/seven/": f'<a href="{name}">{name[1:]}</a>'.encode(), name: wheel.getvalue()}
    )
    await ws.grant(egress=[server.origin])
    await out(ws, f"pip3 install -q --disable-pip-version-check -i {server.origin} seven")
    assert await out(ws, f"git clone -q {server.origin}/.git r; python3 -m seven; cat r/f") == "7\n8\n"
