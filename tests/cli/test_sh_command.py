"""What `computerd sh` prints is the command's exact output, or else it fails."""

import shutil
import subprocess

import pytest

from tests.daemons import COMMAND

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def test_a_repeated_request_prints_the_same_bytes(cli):
    cli("grant", "--container")
    command = ["--request-id", "r", r"echo x >> runs; seq 200000; printf 'a\377' >&2; exit 5"]
    numbers = "".join(f"{n}\n" for n in range(1, 200_001)).encode()
    for _ in range(2):
        done = cli("sh", *command, status=5)
        assert (done.stdout_bytes, done.stderr_bytes) == (numbers, b"a\xff")
    assert cli.bare("fs", "cat", *cli.target, "runs").stdout == "x\n"

    cli.bare("fs", "rm", *cli.target, cli.json("sh", *command, status=5)["output_files"]["stdout"])
    done = cli("sh", *command, status=1)
    assert not done.stdout and "exit code 5, but its stdout can no longer be read" in done.stderr


def test_output_that_cannot_be_written_is_an_error(cli):
    cli("grant", "--container")
    with open("/dev/full", "w") as full:
        command = [COMMAND, "sh", *cli.target, "echo lost; echo kept > file"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "Error: [Errno 28] No space left on device\n")
    assert cli.bare("fs", "cat", *cli.target, "file").stdout == "kept\n"
