import contextlib
from pathlib import Path

import mcp
import pytest

from computerd.mcp_server import server
from tests.mcp_tests.helpers import ROOM, Model


@pytest.fixture
def connect(daemon, ws):
    """The SDK's client must be entered and left in one task, which a fixture's two halves are not."""

    @contextlib.asynccontextmanager
    async def connected(socket=daemon.socket, *, structured=False, mode="legacy", **client_options):
        async with (
            server.serving(Path(socket), ws.name, "main", ROOM, structured=structured) as served,
            mcp.Client(served, mode=mode, **client_options) as client,
        ):
            yield Model(client)

    return connected
