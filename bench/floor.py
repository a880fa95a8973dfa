"""What the machine and the engine cost with nothing of computerd around them."""

import functools
import itertools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import quickjs

from bench import bare_rpc, commands, programs
from bench.sampling import Samples, check, committer, database, distinct, ms_since, timed


async def commit(folder: Path) -> Samples:
    store = committer(folder)
    while True:
        yield timed(store, os.urandom(200), wanted=None)


async def large_commit(folder: Path) -> Samples:
    """What `fs_bytes` must store, in rows of the size of a chunk. Like that file, they replace the last."""
    db, rows = database(folder), range(0, programs.FS_BYTES.result, 64 << 10)

    def store(data: memoryview) -> None:
        db.execute("BEGIN")
        db.executemany(
            "INSERT OR REPLACE INTO rows (rowid, data) VALUES (?, ?)",
            [(at, data[at : at + rows.step]) for at in rows],
        )
        db.execute("COMMIT")

    while True:
        yield timed(store, memoryview(os.urandom(rows.stop)), wanted=None)


async def round_trips(count: int, folder: Path, *, then_commit: bool = False) -> Samples:
    store = committer(folder)
    async with bare_rpc.echo_server() as server:
        for number in itertools.count():
            row, start = os.urandom(200), time.perf_counter()
            for _ in range(count):
                check((await server.echo(number)).number, number)
            if then_commit:
                store(row)
            yield ms_since(start)


async def engine(program: programs.Program, folder: Path) -> Samples:
    context = quickjs.Context()
    context.eval(program.setup)
    while True:
        yield timed(context.eval, distinct(programs.called(program.body)), wanted=program.result)


async def compilation(program: programs.Program, folder: Path) -> Samples:
    """The engine compiles a function's whole body when it meets the function, which is never called."""
    context = quickjs.Context()
    while True:
        yield timed(context.eval, distinct(f"(async () => {{ {program.body} }}).length"), wanted=0)


def _printed(line: list[str], **options: Any) -> str:
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


async def bubblewrap(work: commands.Work, folder: Path) -> Samples:
    """With the same namespaces and programs, and the files in a plain folder."""
    files = Path(tempfile.mkdtemp(dir=folder))
    for path, data in work.files().items():
        (files / path).parent.mkdir(parents=True, exist_ok=True)
        (files / path).write_bytes(data)
    line = [
        "bwrap",
        "--unshare-all",
        "--die-with-parent",
        "--new-session",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]
    for top in map(Path, ("/usr", "/bin", "/lib", "/lib64")):
        line += (
            ["--symlink", os.readlink(top), str(top)]
            if top.is_symlink()
            else ["--ro-bind-try", *[str(top)] * 2]
        )
    line += ["--bind", str(files), "/workspace", "--chdir", "/workspace", "bash", "-c", work.command]
    run = functools.partial(_printed, line, env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8"})
    while True:
        yield timed(run, wanted=work.prints)


async def npm_install(folder: Path) -> Samples:
    """On a plain disk, with no sandbox and an empty cache."""
    with commands.npm_install() as (_, work):
        while True:
            home = tempfile.mkdtemp(dir=folder)
            variables = {"PATH": os.environ["PATH"], "HOME": home, "npm_config_update_notifier": "false"}
            run = functools.partial(_printed, ["bash", "-c", work.command], cwd=home, env=variables)
            yield timed(run, wanted=work.prints)


MEASUREMENTS: dict[str, Callable[[Path], Samples]] = {
    "commit": commit,
    "commit_900kib": large_commit,
    "round_trip": functools.partial(round_trips, 1),
    "two_trips_and_commit": functools.partial(round_trips, 2, then_commit=True),
    "npm_install": npm_install,
    **{f"bubblewrap_{name}": functools.partial(bubblewrap, work) for name, work in commands.WORK.items()},
    **{f"engine_{name}": functools.partial(engine, program) for name, program in programs.CPU.items()},
    **{f"compile_{name}": functools.partial(compilation, each) for name, each in programs.LARGE.items()},
}
