"""The sandbox as a real daemon sets it up, seen from outside."""

import os
import subprocess
from pathlib import Path

import pytest

import computerd
from tests.daemons import COMMAND
from tests.sandbox.restricted import restricted

LAYERS = {"no_new_privs", "rlimits", "capabilities", "landlock", "seccomp", "fork_gate"}
USES_LIBRARIES = """[
  new URL("https://bücher.example").host,
  (1234.5).toLocaleString("de"),
  new Date(0).toLocaleTimeString("en-GB", { timeZone: "Asia/Tokyo" }),
  require("crypto").createHash("sha1").update("").digest("hex").slice(0, 8),
  String(require("zlib").gunzipSync(require("zlib").gzipSync("z"))),
  new TextDecoder("koi8-r").decode(new Uint8Array([0xd6])),
]"""


def serve(tmp_path, restrictions=(), state_dir=None):
    options = ["--socket", tmp_path / "s", "--state-dir", state_dir or tmp_path / "state"]
    command = restricted(restrictions, COMMAND, "serve", *options)
    environment = {**os.environ, "XDG_CONFIG_HOME": str(tmp_path)}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)


@pytest.mark.parametrize(
    ("restrictions", "off"),
    [
        (["not_root"], set()),
        (["no_landlock"], {"landlock"}),
        (["no_seccomp"], {"seccomp", "fork_gate"}),
        (["no_listener"], {"fork_gate"}),
    ],
    ids=lambda names: "+".join(sorted(names)),
)
async def test_sessions_work_and_status_says_which_layers_are_on(restrictions, off, start_daemon):
    async with start_daemon(prefix=restricted(restrictions)).connect() as client:
        status = await client.status()
        assert status.sandbox == {name: name not in off for name in LAYERS}
        assert {name for name, problem in status.sandbox_problems.items() if problem} == off

        repl = client.workspace("w").repl("main")
        result = await repl.eval(USES_LIBRARIES)
        assert result.error is None
        assert result.value == ["xn--bcher-kva.example", "1.234,5", "09:00:00", "da39a3ee", "z", "ж"]
        await repl.eval("let n = 0")
        for _ in range(20):  # More generations of forks than Landlock can nest.
            assert (await repl.eval("n += 100; throw 1")).error.kind == "exception"
            result = await repl.eval("++n")
        assert result.value == 20


async def test_an_isolate_holds_nothing_of_the_daemons(start_daemon, tmp_path):
    leaked = tmp_path / "leaked"
    leaked.touch()
    holding_a_file = ["sh", "-c", 'exec "$@" 9<"$0"', leaked]
    daemon = start_daemon("[isolates]\nspares = 0", env={"API_KEY": "hunter2"}, prefix=holding_a_file)
    async with daemon.connect() as client:
        for name in "abc":
            await client.workspace(name).repl("main").eval("1")
        assert len(daemon.isolates()) >= 4
        sockets = []
        for isolate in daemon.isolates():
            proc = Path("/proc", str(isolate.pid))
            assert set(isolate.environ()) <= {"TZ", "PYTHONHASHSEED", "PYTHONPATH", "PYTHONUSERBASE"}
            status = dict(line.split(":\t", 1) for line in (proc / "status").read_text().splitlines())
            assert (status["NoNewPrivs"], status["Seccomp"], status["Threads"]) == ("1", "2", "1")
            assert {int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
            assert os.getsid(isolate.pid) != os.getsid(daemon.pid)
            held = [os.readlink(link) for link in (proc / "fd").iterdir()]
            own = [target for target in held if target != os.devnull]
            assert 1 <= len(own) <= 2 and all(target.startswith("socket:") for target in own), held
            sockets += own
        assert len(sockets) == len(set(sockets))


async def test_serving_unconfined_takes_the_opt_out(tmp_path, start_daemon):
    neither = ["no_landlock", "no_seccomp"]
    refusal = serve(tmp_path, neither)
    assert refusal.returncode == 1
    for words in "seccomp: Function not implemented", "landlock_create_ruleset", "allow_unconfined = true":
        assert words in refusal.stderr
    assert "Traceback" not in refusal.stderr and not (tmp_path / "s").exists()

    daemon = start_daemon("[sandbox]\nallow_unconfined = true", prefix=restricted(neither))
    async with daemon.connect() as client:
        assert (await client.workspace("w").repl("main").eval("6 * 7")).value == 42
        layers = (await client.status()).sandbox
        assert not layers["seccomp"] and not layers["landlock"]


def test_serve_refuses_a_state_folder_that_isolates_could_read(tmp_path):
    state_dir = Path(computerd.__file__).parent / "state"
    refusal = serve(tmp_path, state_dir=state_dir)
    assert refusal.returncode == 1 and "which isolates can read" in refusal.stderr
    assert not state_dir.exists()
