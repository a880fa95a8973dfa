"""Streams, descriptors and readline, beside Node."""

import json
from pathlib import Path

CASES = (Path(__file__).parent / "stream_cases.js").read_text()


async def test_they_do_what_node_does_and_replay(js, ws, node, tmp_path):
    theirs = node(
        f"{CASES}(require, {json.dumps(str(tmp_path))}).then((x) => console.log(JSON.stringify(x)))"
    )
    mine = await js(f"await {CASES}(require, '/workspace')")
    for name, log in theirs.items():
        assert mine[name] == log, name
    assert [verdict.error for verdict in await ws.verify()] == [None]
