import json

import pytest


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
