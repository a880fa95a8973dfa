"""@cloudflare/computer in an on-disk Durable Object on workerd, over one loopback HTTP connection.

It runs each module in a new V8 isolate. "Journaled" is its `onInterrupt: "replay"`, which records calls.
"""

import contextlib
import functools
import http.client
import json
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench import programs
from bench.programs import Program
from bench.sampling import PeerSamples, distinct, serial, timed

HERE = Path(__file__).parent
Post = Callable[[str, object], Any]


@functools.cache
def _build() -> None:
    for name in "worker.js", "workerd.capnp":
        shutil.copyfile(HERE / name, name)
    options = "--bundle --format=esm --log-level=error --external:cloudflare:* --external:node:*"
    subprocess.run(
        ["node_modules/.bin/esbuild", "worker.js", "--outfile=built.js", *options.split()], check=True
    )


@contextlib.contextmanager
def _workerd(folder: Path) -> Iterator[Post]:
    _build()
    [binary] = Path().glob("node_modules/@cloudflare/workerd-*/bin/workerd")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        places = (
            f"--socket-fd=door={listener.fileno()}",
            f"--directory-path=disk={tempfile.mkdtemp(dir=folder)}",
        )
        process = subprocess.Popen(
            [binary, "serve", "--experimental", *places, "workerd.capnp"],
            pass_fds=[listener.fileno()],
            stdout=subprocess.DEVNULL,
        )
        connection = http.client.HTTPConnection("127.0.0.1", listener.getsockname()[1], timeout=60)

    def post(path: str, body: object) -> Any:
        connection.request("POST", path, json.dumps(body).encode())
        return json.load(connection.getresponse())

    try:
        yield post
    finally:
        connection.close()
        process.kill()
        process.wait()


def _execute(post: Post, setup: str, body: str, wanted: int, journaled: bool) -> float:
    source = distinct(f"{setup}\nexport default async (salt) => {{ {body} }};")
    options = {"input": next(serial), "onInterrupt": "replay" if journaled else "fail"}
    return timed(post, "/exec", [source, options], wanted={"status": "completed", "value": wanted})


def exec_journaled(folder: Path) -> PeerSamples:
    with _workerd(folder) as post:
        while True:
            yield _execute(post, "", "return 1;", 1, journaled=True)


def net(program: Program, folder: Path, *, journaled: bool = False, same_setup: bool = False) -> PeerSamples:
    """No state outlives an execution, so with `same_setup` the baseline builds the input too."""
    with _workerd(folder) as post:
        while True:
            total = _execute(post, program.setup, program.body, program.result, journaled)
            baseline = _execute(post, program.setup if same_setup else "", "return 1;", 1, journaled)
            yield total / program.operations, baseline / program.operations


def replay_model(cells: int, folder: Path) -> PeerSamples:
    """Not the package, which has no sessions: the least that replay in a new isolate costs on workerd."""
    with _workerd(folder) as post:
        post("/store", programs.history(cells))
        while True:
            yield timed(post, "/replay", [cells, distinct("x += 1")], wanted=cells + 1)


MEASUREMENTS = {
    "exec_journaled": exec_journaled,
    "replay_model_1000": functools.partial(replay_model, 1000),
    "host_call_journaled": functools.partial(net, programs.HOST_CALL, journaled=True),
    "host_call_parallel": functools.partial(net, programs.HOST_CALL_PARALLEL),
    "fs_small_journaled": functools.partial(net, programs.FS_SMALL, journaled=True),
    "fs_bytes": functools.partial(net, programs.FS_BYTES),
    **{name: functools.partial(net, program, same_setup=True) for name, program in programs.CPU.items()},
}
