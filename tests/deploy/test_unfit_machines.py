"""On a machine that lacks something, the daemon works or names the cause at start."""

import os
import subprocess

import pytest

from tests.daemons import COMMAND

IN_ZYGOTE = "import sys\nif 'computerd.isolate' in sys.orig_argv:\n"
CAUSES = {
    "SQLite 3.31.1": "import sqlite3 as s; s.sqlite_version, s.sqlite_version_info = '3.31.1', (3, 31, 1)",
    "needs Linux": "import asyncio, os, sys; sys.platform = 'darwin'; del os.O_PATH, os.sched_getaffinity",
    "not riscv64": "import os; real = os.uname(); os.uname = lambda: os.uname_result((*real[:4], 'riscv64'))",
    "KeyError: '/'": f"{IN_ZYGOTE}  import os; os.chdir = {{}}.__getitem__",
    "ModuleNotFoundError": f"{IN_ZYGOTE}  sys.modules['tree_sitter'] = None",
}


@pytest.mark.parametrize("command", [["serve"], ["eval", "1"]])
@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named(tmp_path, cause, command):
    (tmp_path / "sitecustomize.py").write_text(CAUSES[cause])
    places = {"COMPUTERD_STATE_DIR": f"{tmp_path}/state", "XDG_CONFIG_HOME": f"{tmp_path}"}
    environment = os.environ | places | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([COMMAND, *command], env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr


async def test_a_limit_that_cannot_be_set_leaves_the_others_on(start_daemon, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"""{IN_ZYGOTE}
    import os, resource
    real = resource.setrlimit
    def setrlimit(which, limits):
        if which == resource.RLIMIT_MEMLOCK:
            raise ValueError("not allowed to raise maximum limit")
        real(which, limits)
    resource.setrlimit = setrlimit
    del os.closerange  # it may try every number up to the limit
""")
    daemon = start_daemon(env={"PYTHONPATH": str(tmp_path)})
    async with daemon.connect() as client:
        assert (await client.workspace().repl().eval("6 * 7")).value == 42
        status = await client.status()
    assert "RLIMIT_MEMLOCK: not allowed" in status.sandbox_problems["rlimits"] and status.sandbox["seccomp"]
    assert daemon.isolates()[0].rlimit(7) == (128, 128)  # RLIMIT_NOFILE, which is set after it
