import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemons import ROOT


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
