import json
import uuid

import pytest

from tests.daemons import Daemon

# No isolate is kept, so every eval replays its whole session.
REPLAYING = """
    [isolates]
    idle_seconds = 0
    [modules]
    "ws:math" = { source = "import { one } from 'base'; export const two = one + 1" }
    base = { source = "exports.one = require('./one.json')" }
"""


@pytest.fixture(scope="session")
def replaying_daemon():
    started = Daemon(REPLAYING).start()
    yield started
    started.remove()


@pytest.fixture
async def replaying_ws(replaying_daemon):
    async with replaying_daemon.connect() as client:
        yield client.workspace(uuid.uuid4().hex)


@pytest.fixture
def write(ws):
    """Writes {path: text, or a value to store as JSON} below /workspace, apart from any session."""

    async def write(files):
        texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
        script = """
            import fs from "node:fs";
            import { dirname } from "node:path";
            export default (files) => {
              for (const [path, text] of Object.entries(files)) {
                fs.mkdirSync(dirname(path), { recursive: true });
                if (text.startsWith("-> ")) fs.symlinkSync(text.slice(3), path);
                else fs.writeFileSync(path, text);
              }
            };"""
        result = await ws.exec(script, input=texts)
        assert result.error is None, result.error

    return write
