"""Stock pycapnp on asyncio, between two Python processes, with none of computerd's code.

Run as a program, this file is the server. Its standard input is its end of a socket pair.
"""

import asyncio
import contextlib
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import capnp

SCHEMA = capnp.SchemaParser().load(str(Path(__file__).with_suffix(".capnp")))


class _Echo(SCHEMA.Echo.Server):
    async def echo(self, number: int, **_: object) -> int:
        return number


@contextlib.asynccontextmanager
async def echo_server() -> AsyncIterator[Any]:
    """Start the server and yield its capability. The caller's KJ loop must be running."""
    here, there = socket.socketpair()
    with there:
        server = subprocess.Popen([sys.executable, __file__], stdin=there.fileno())
    stream = await capnp.AsyncIoStream.create_connection(sock=here)
    client = capnp.TwoPartyClient(stream)
    try:
        yield client.bootstrap().cast_as(SCHEMA.Echo)
    finally:
        client.close()
        stream.close()
        server.kill()
        server.wait()


async def _serve() -> None:
    stream = await capnp.AsyncIoStream.create_connection(sock=socket.socket(fileno=0))
    await capnp.TwoPartyServer(stream, bootstrap=_Echo()).on_disconnect()


if __name__ == "__main__":
    asyncio.run(capnp.run(_serve()))
