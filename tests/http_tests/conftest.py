import uuid

import pytest

from tests.http_tests.serving import HttpDaemon


@pytest.fixture(scope="session")
def served():
    shared = HttpDaemon('origins = ["https://app.example"]\nhosts = ["*.repl.example"]').start()
    yield shared
    log = shared.log
    shared.remove()
    assert '"level": "error"' not in log and "cmpd_" not in log, log


@pytest.fixture
async def client(served):
    """On the socket."""
    async with served.connect() as connected:
        yield connected


@pytest.fixture
def ws(client):
    return client.workspace(f"tenant é/{uuid.uuid4().hex}")


@pytest.fixture
async def token(ws):
    return await ws.create_token()


@pytest.fixture
async def tenant(served, token):
    """`ws`, through its token."""
    async with served.connect_with(token) as connected:
        yield connected.workspace()
