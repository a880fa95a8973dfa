import shutil
import uuid

import pytest

from tests.container.helpers import GRANTED
from tests.daemons import Daemon
from tests.sandbox.restricted import restricted

MIB = 1 << 20
TIGHT = f"""
[container]
max_memory_bytes = {100 * MIB}
max_write_bytes = {20 * MIB}
max_output_bytes = {5 * MIB}
"""


@pytest.fixture(autouse=True, scope="session")
def bubblewrap():
    return shutil.which("bwrap") or pytest.skip("needs bubblewrap")


def serve(*arguments, **options):
    started = Daemon(*arguments, **options).start()
    yield started
    log = started.log
    started.stop()
    left = list(started.state_dir.glob("checkouts/*"))
    started.remove()
    assert '"level": "error"' not in log and "Traceback" not in log, log
    assert not left


@pytest.fixture(scope="session")
def daemon():
    yield from serve(
        GRANTED + "[container]\nmax_processes = 50", env={"DECOY_SECRET": "from the daemon's environment"}
    )


@pytest.fixture(scope="session")
def tight_daemon():
    """It has low limits, and is never root."""
    yield from serve(GRANTED + TIGHT, prefix=restricted(["not_root"]))


@pytest.fixture
async def reconfigure(daemon, client):
    """Adds to the shared daemon's configuration, whose last section is [container], for one test."""
    original = daemon.config_file.read_text()

    async def add(text):
        daemon.config_file.write_text(f"{original}\n{text}")
        await client.reload()

    yield add
    await add("")


@pytest.fixture
async def tight(tight_daemon):
    async with tight_daemon.connect() as client:
        yield client.workspace(uuid.uuid4().hex)
