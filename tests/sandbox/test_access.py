"""Who may connect, tried as really different users."""

import os
import subprocess
import sys

import pytest

# It first connects as root: the other user may be unable to read Python's libraries.
CONNECT_AS = """
import asyncio, os, sys
import computerd
from computerd.errors import ComputerdError

async def attempt(request):
    try:
        async with computerd.connect(sys.argv[1]) as client:
            await request(client)
    except ComputerdError as error:
        return error.code
    return "ok"

async def main():
    evaluate = lambda client: client.workspace("w").repl("main").eval("1")
    await attempt(evaluate)
    for user in sys.argv[2:]:
        uid, gid, *groups = map(int, user.split(":"))
        os.setgroups(groups), os.setegid(gid), os.seteuid(uid)
        print(await attempt(evaluate), await attempt(lambda client: client.stop()))
        os.seteuid(0)

asyncio.run(main())
"""


def outcomes(daemon, users):
    """For each "UID:GID:GROUP...", how an eval and then a stop were answered."""
    if os.getuid() != 0:
        pytest.skip("needs root, to be other users")
    daemon.home.chmod(0o755)
    command = [sys.executable, "-c", CONNECT_AS, daemon.socket, *users]
    return dict(zip(users, subprocess.check_output(command, text=True).splitlines(), strict=True))


def test_listed_users_and_groups_may_run_cells_but_not_stop_the_daemon(start_daemon):
    daemon = start_daemon('[access]\nusers = [4001, "nobody"]\ngroups = [5001]')
    expected = {
        "4001:6000": "ok denied",
        "65534:6000": "ok denied",
        "4002:5001": "ok denied",
        "4002:6000:6001:5001": "ok denied",
        "4002:6000:6001": "denied denied",
        "5001:4001": "denied denied",
    }
    assert outcomes(daemon, expected) == expected


def test_by_default_an_opened_up_socket_file_still_admits_nobody_else(start_daemon):
    daemon = start_daemon()
    assert os.stat(daemon.socket).st_mode & 0o777 == 0o600
    os.chmod(daemon.socket, 0o666)
    assert outcomes(daemon, ["4001:0"]) == {"4001:0": "denied denied"}
