import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import aiohttp
import pytest

from tests.daemons import ROOT


def installed(example, tmp_path):
    """A copy of the example beside the schema, with its packages. Those are kept for the next run."""
    if not all(map(shutil.which, ["node", "npm", "capnp"])):
        pytest.skip("needs Node, npm and capnproto")
    folder, made = tmp_path / "examples" / example, shutil.ignore_patterns("node_modules", "build", "dist")
    shutil.copytree(ROOT / "examples" / example, folder, ignore=made)
    shutil.copytree(ROOT / "schemas", tmp_path / "schemas")
    lock = (folder / "package-lock.json").read_bytes()
    assert b'"resolved"' not in lock
    kept = ROOT / "build/examples" / hashlib.sha256(lock).hexdigest()[:16] / "node_modules"
    if not kept.exists():
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "ci", *options], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
            Path(shutil.move(folder / "node_modules", scratch)).rename(kept)
    (folder / "node_modules").symlink_to(kept)
    return folder


def test_the_cpp_client(daemon, tmp_path):
    headers = [Path(prefix, "include/capnp/ez-rpc.h") for prefix in ("/usr", "/usr/local")]
    if not all(map(shutil.which, ["make", "g++", "capnp"])) or not any(map(Path.exists, headers)):
        pytest.skip("needs make, g++, capnproto and libcapnp-dev")
    subprocess.run(["make", "-sC", ROOT / "examples/cpp", f"OUT={tmp_path}", "CXXFLAGS=-Werror"], check=True)

    for runs in 1, 2:
        printed = subprocess.check_output([tmp_path / "client", daemon.socket], text=True)
        rest = '"sides": [3, 4, 5], "refusal": "ERR_BAD_SIDES", "raw": <8 bytes>'
        assert printed == f'{{"runs": {runs}, {rest}}}\n'

    nobody = subprocess.run([tmp_path / "client", tmp_path / "absent"], capture_output=True, text=True)
    assert nobody.returncode == 1
    assert "No such file" in nobody.stderr


def test_the_agent_recovers_from_its_failed_cell(daemon):
    environment = {**os.environ, "COMPUTERD_SOCKET": daemon.socket}
    printed = subprocess.check_output(
        [sys.executable, ROOT / "examples/agent.py"], env=environment, text=True
    )
    assert "rows.groupBy is not a function" in printed
    assert printed.endswith("The best city is Oslo.\n")


def test_the_typescript_client(daemon, tmp_path):
    folder = installed("typescript", tmp_path)
    subprocess.run(["npm", "run", "--silent", "build"], cwd=folder, check=True)

    def run(*arguments):
        done = subprocess.run(["node", folder / "dist/client.js", *arguments], capture_output=True, text=True)
        return done.returncode, (done.stdout + done.stderr).strip()

    for runs in 1, 2:
        assert run(daemon.socket) == (0, f"{{ runs: {runs}, total: 1050, refusal: 'we do not sell gin' }}")
    code = """import { echo } from "ws:shop";
        [(await echo("é".repeat(1e6))).length, await echo({ a: [null] }), -255n, new Map([[1, new Set()]])]"""
    assert run(daemon.socket, code) == (0, "[ 1000000, { a: [ null ] }, -255n, Map(1) { 1 => Set(0) {} } ]")
    assert run(tmp_path / "absent") == (1, f"connect ENOENT {tmp_path / 'absent'}")


async def test_the_node_service_keeps_its_tenants_apart(start_daemon, tmp_path):
    folder = installed("node-service", tmp_path)
    daemon = start_daemon('http.listen = "127.0.0.1:0"')
    async with daemon.connect() as client, aiohttp.ClientSession() as http:
        tokens = {name: await client.workspace(name).create_token() for name in ("acme", "globex")}
        (folder / "tokens.json").write_text(json.dumps(tokens))
        mcp = re.search(r"http://[\d.:]+", daemon.log)[0] + "/mcp"
        command = ["node", "service.js", mcp, "tokens.json", "0"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as service:
            try:
                url = service.stdout.readline().strip()

                async def post(tenant, code):
                    async with http.post(f"{url}/{tenant}", data=code) as response:
                        return response.status, (await response.json()).get("value")

                write = 'const fs = require("fs"); fs.writeFileSync("plan", "ours"); ({ n: 6 * 7 })'
                assert await post("acme", write) == (200, {"n": 42})
                look = '[typeof fs, require("fs").existsSync("plan")]'
                assert await post("globex", look) == (200, ["undefined", False])
                assert await post("acme", look) == (200, ["object", True])
                await client.workspace("acme").revoke_token(tokens["acme"])
                assert [await post(name, "1") for name in ("acme", "globex", "other")] == [
                    (502, None),
                    (200, 1),
                    (404, None),
                ]
            finally:
                service.kill()


@pytest.mark.parametrize(("answer", "mails", "output"), [("y", 1, "sent"), ("n", 0, "ERR_DENIED")])
def test_the_pydantic_ai_agent_mails_only_if_a_person_agrees(daemon, answer, mails, output):
    environment = {**os.environ, "COMPUTERD_SOCKET": daemon.socket}
    command = [sys.executable, ROOT / "examples/pydantic_ai_agent.py"]
    printed = subprocess.check_output(command, env=environment, input=answer, text=True)
    before, after = printed.split("Allow ws:billing#send['ada@example.com', 'You owe 42 euros.']? [y/N] ")
    assert before == "Reading the invoices\n" and "Reading" not in after
    assert after.count("Mail to ada@example.com") == mails
    assert after.endswith(f'{{"javascript":"{output}"}}\n')
