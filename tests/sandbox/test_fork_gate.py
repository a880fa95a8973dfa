"""The daemon decides who forks, and without Landlock what is opened."""

import asyncio
import os
import signal

import psutil

from tests.sandbox.probing import confined_zygote

FORK = "result = clone()"
REFUSED = {"error": "EPERM"}


async def test_a_permit_is_for_one_process_and_one_fork():
    async with confined_zygote() as zygote:
        asked, other = await zygote.fork(), await zygote.fork()
        assert await asked.attempt(FORK) == REFUSED
        zygote.gate.permit(asked.pid)
        assert await other.attempt(FORK) == REFUSED
        assert await asked.attempt("clone(signal.SIGCHLD)") == REFUSED
        child = await asked.result(FORK)
        assert os.waitpid(child, 0) == (child, 0)  # It is ours to reap.
        assert await asked.attempt(FORK) == REFUSED


async def test_permits_add_up():
    async with confined_zygote() as zygote:
        probe = await zygote.fork()
        for _ in range(3):
            zygote.gate.permit(probe.pid)
        for _ in range(3):
            os.waitpid(await probe.result(FORK), 0)
        assert await probe.attempt(FORK) == REFUSED


async def test_a_revoked_permit_and_a_closed_gate_allow_nothing():
    async with confined_zygote() as zygote:
        probe = await zygote.fork()
        zygote.gate.permit(probe.pid)
        zygote.gate.revoke(probe.pid)
        assert await probe.attempt(FORK) == REFUSED
        zygote.gate.permit(probe.pid)
        zygote.gate.close()
        assert await probe.attempt(FORK) == {"error": "ENOSYS"}


async def test_callers_killed_while_asking_do_not_disturb_the_gate():
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
    async with confined_zygote() as zygote:
        for turns in range(20):
            probe = await zygote.fork()
            flood = asyncio.create_task(
                probe.attempt("while True:\n try: clone()\n except PermissionError: pass")
            )
            for _ in range(turns * 5 + 1):
                await asyncio.sleep(0)
            os.kill(probe.pid, signal.SIGKILL)
            await asyncio.gather(flood, return_exceptions=True)
        assert await (await zygote.fork()).result("result = 1") == 1
    assert errors == []


async def test_the_gate_closes_when_the_last_confined_process_is_gone():
    before = psutil.Process().num_fds()
    async with confined_zygote() as zygote:
        await zygote.fork()
        zygote.end_all()
        zygote.control.close()
        async with asyncio.timeout(10):
            while psutil.Process().num_fds() > before:
                await asyncio.sleep(0.001)


async def test_bad_paths_are_errors_for_their_sender_only(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "held").write_text("private")
    async with confined_zygote(["no_landlock"]) as zygote:
        probe = await zygote.fork()
        before = psutil.Process().num_fds()
        with open(tmp_path / "held") as held:
            attempts = {
                "c('open', None, 0)": "EIO",
                "import ctypes; c('open', ctypes.c_void_p(-1), 0)": "EFAULT",
                "open('')": "EACCES",
                "open('/' + 'x/' * 5000)": "ENAMETOOLONG",
                "open(folder.encode() + b'/\\xff')": "ENOENT",
                "open(folder + '/loop')": "ELOOP",
                "open(folder + '/fifo')": "EACCES",
                f"open('/proc/self/fd/{held.fileno()}')": "EACCES",  # The daemon's, if it followed the link.
            }
            for source, error in attempts.items():
                assert await probe.attempt(source, folder=tmp_path) == {"error": error}, source
        await probe.result("import colorsys")
        assert psutil.Process().num_fds() == before
