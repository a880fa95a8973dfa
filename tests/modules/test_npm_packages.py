"""Real packages, as npm installs them."""

import os
import shutil
import subprocess
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

import pytest

PACKAGES = ["lodash@4.18.1", "date-fns@4.4.0", "zod@4.6.7", "papaparse@5.7.2", "yaml@2.9.1", "marked@18.4.5"]

IMPORTS = """
    import _, { chunk } from "lodash";
    import { addDays, format } from "date-fns";
    import { z } from "zod";
    import Papa from "papaparse";
    import YAML from "yaml";
    import { marked } from "marked";
    const Row = z.object({ name: z.string(), n: z.number().int() });
"""
USES = {
    "[chunk([1, 2, 3], 2), _.cloneDeep({ a: [1] }), require('lodash/camelCase')('a b')]": [
        [[1, 2], [3]],
        {"a": [1]},
        "aB",
    ],
    "format(addDays(new Date(2024, 1, 28), 2), 'EEEE d MMMM yyyy')": "Friday 1 March 2024",
    "require('date-fns/isLeapYear').isLeapYear(new Date(2024, 0))": True,
    "[Row.parse({ name: 'a', n: 1 }), Row.safeParse({ name: 'a', n: 1.5 }).error.issues[0].path]": [
        {"name": "a", "n": 1},
        ["n"],
    ],
    """Papa.parse('name,n\\n"a, b",1', { header: true, dynamicTyping: true }).data""": [
        {"name": "a, b", "n": 1}
    ],
    "[YAML.parse('a: [1, {b: ~}]'), YAML.stringify({ a: [1] })]": [{"a": [1, {"b": None}]}, "a:\n  - 1\n"],
    "marked.parse('# Hi *there*')": "<h1>Hi <em>there</em></h1>\n",
}


@pytest.fixture(scope="module")
def node_modules():
    if shutil.which("npm") is None:
        pytest.skip("needs npm")
    cache = Path(__file__).parents[2] / ".npm_cache"
    installed = cache / sha256(" ".join(PACKAGES).encode()).hexdigest()[:12]
    if not installed.exists():
        cache.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            options = [
                "--prefix",
                scratch,
                "--ignore-scripts",
                "--no-package-lock",
                "--no-audit",
                "--no-fund",
            ]
            subprocess.run(["npm", "install", *options, *PACKAGES], check=True)
            os.renames(Path(scratch, "node_modules"), installed / "node_modules")
    return installed / "node_modules"


async def test_packages_work_before_and_after_a_crash(node_modules, start_daemon):
    daemon = start_daemon()
    put = ["fs", "put", "--socket", daemon.socket, "-w", "w", node_modules, "/workspace"]
    subprocess.run([Path(sys.executable).with_name("computerd"), *put], check=True)

    async def use(*first):
        async with daemon.connect() as client:
            repl = client.workspace("w").repl("main")
            for code, expected in [*((code, None) for code in first), *USES.items()]:
                result = await repl.eval(code)
                assert (result.error, result.value, list(result.logs.entries)) == (None, expected, []), code

    await use("const URL = 'mine', window = 7; function process() {}", IMPORTS)
    daemon.restart()
    await use()
