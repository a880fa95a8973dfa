"""A dozen of the hundred packages, as npm installs them. `make packages` calls them all."""

import asyncio
import json
import shutil

import pytest

from tests.packages import comparison
from tests.packages.server import serving

DOZEN = [
    *("ajv", "axios", "cheerio", "csv-parse", "fs-extra", "handlebars"),
    *("jsonwebtoken", "lodash", "marked", "papaparse", "yaml", "zod"),
]


@pytest.fixture(scope="module")
def node_modules():
    if shutil.which("npm") is None:
        pytest.skip("needs npm")
    return comparison.install(DOZEN)


async def test_packages_agree_with_node_before_and_after_a_crash(node_modules, start_daemon):
    calls = comparison.calls()
    with serving() as server:
        daemon = start_daemon(comparison.granting(server))
        await asyncio.to_thread(comparison.put, daemon, node_modules)
        expected = {name: comparison.in_node(node_modules, calls[name], server) for name in DOZEN}
        assert not any(outcome.error for outcome in expected.values())

        async def outcomes(first):
            async with daemon.connect() as client:
                repl = client.workspace(comparison.WORKSPACE).repl("main")
                assert (await repl.eval(first)).error is None
                return {name: await comparison.in_guest(repl, calls[name], server) for name in DOZEN}

        assert await outcomes("const URL = 'mine', window = 7; function process() {}") == expected
        daemon.restart()
        assert await outcomes("window") == expected


def test_each_of_the_hundred_is_pinned(node):
    pinned = json.loads((comparison.HERE / "package.json").read_text())["dependencies"]
    assert [pinned[name][0].isdigit() for name in comparison.calls()] == [True] * 100
    assert '"resolved"' not in (comparison.HERE / "package-lock.json").read_text()
