"""A session that is moved to a host with other Math has its old values, or says why it cannot."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.images.helpers import COSTLY

SESSIONS = {
    "stored": "const kept = Array.from({ length: 2000 }, (_, i) => Math.sin(i));",
    "operator": "const kept = Array.from({ length: 2000 }, (_, i) => i ** 0.3);",
    "exact": "const kept = [2 ** 53, 10 ** 15, (-0.5) ** 3, 0 ** 2, Math.pow(2, -40)];",
    "rare": "const kept = Math.log(123456.789);",
    "brotli": "const kept = require('zlib').brotliCompressSync([...Array(2000).keys()].join()).length;",
    "unaffected": "const kept = Array.from({ length: 2000 }, (_, i) => Math.round(i / 7) + Math.sqrt(i));"
    "for (const name of require('module').builtinModules) try { require(name) } catch {}",
}
REFUSED = {
    "stored": "Math.sin",
    "operator": "Math.pow or **",
    "rare": "Math.log",
    "brotli": "Math.log2 by way of Brotli's compressor",
}


@pytest.fixture
def other_host(tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("needs a C compiler")
    shutil.copytree(Path(__file__).with_name("other_host"), tmp_path, dirs_exist_ok=True)
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", "libm.so", "libm.c", "-ldl"], cwd=tmp_path, check=True)
    return str(tmp_path)


async def test_other_math_is_never_silent(start_daemon, other_host):
    daemon, values = start_daemon(), {}
    async with daemon.connect() as client:
        ws = client.workspace("w")
        for name, code in SESSIONS.items():
            await ws.repl(name).eval(COSTLY + code)
            values[name] = (await (await ws.repl(name).fork("look")).eval("kept")).value
            await ws.repl("look").delete()
    daemon.stop()
    daemon.env["PYTHONPATH"] = other_host
    async with daemon.start().connect() as client:
        ws = client.workspace("w")
        for name in "exact", "unaffected":
            assert (await ws.repl(name).eval("Math.sin(1); kept")).value == values[name]
        for name, function in REFUSED.items():
            error = (await ws.repl(name).eval("kept")).error
            assert error.kind == "diverged"
            assert f"cell 1 used {function}" in error.message and "processor or C library" in error.message
        assert [each.session for each in await ws.verify() if each.error] == sorted(REFUSED)

        await ws.repl("operator").upgrade()
        accepted = (await ws.repl("operator").eval("kept")).value
        assert accepted != values["operator"] and accepted == pytest.approx(values["operator"], rel=1e-15)
    del daemon.env["PYTHONPATH"]
    async with daemon.restart().connect() as client:
        assert (await client.workspace("w").repl("stored").eval("kept")).value == values["stored"]
