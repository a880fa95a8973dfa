import gc
import json
import os
import shutil
import subprocess
import uuid

import pytest

from tests.daemons import Daemon


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr}"
    return report


def pytest_collection_modifyitems(items):
    """Modules that use the S3 store go first. One worker takes them all, so only it starts a store."""
    using = {item.path for item in items if "s3" in item.fixturenames}
    items.sort(key=lambda item: item.path not in using)


def pytest_collection_finish():
    gc.freeze()  # scanning every test module would stop a worker for a quarter of a second at a time


@pytest.fixture(scope="session")
def daemon():
    """Shared. A test that kills or configures a daemon uses `start_daemon`."""
    shared = Daemon().start()
    yield shared
    log = shared.log
    shared.remove()
    assert '"level": "error"' not in log, log


@pytest.fixture
def start_daemon():
    started = []

    def start(config="", env=None, prefix=()):
        started.append(Daemon(config, env, prefix))
        return started[-1].start()

    yield start
    for each in started:
        each.remove()


@pytest.fixture
async def client(daemon):
    async with daemon.connect() as connected:
        yield connected


@pytest.fixture
async def ws(client):
    workspace = client.workspace(uuid.uuid4().hex)
    yield workspace
    if not client.closed:
        await workspace.sessions()
        await workspace.delete()


@pytest.fixture
def repl(ws):
    return ws.repl("main")


@pytest.fixture
def js(repl):
    async def value_of(code, **options):
        result = await repl.eval(code, **options)
        assert result.error is None, result.error.stack or result.error
        return result.value

    return value_of


@pytest.fixture(scope="session")
def node():
    if not shutil.which("node"):
        pytest.skip("needs Node")

    def run(script):
        environment = {**os.environ, "TZ": "UTC", "LC_ALL": "en_US.UTF-8"}
        done = subprocess.run(["node", "-"], input=script, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
