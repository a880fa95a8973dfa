"""Shell work that every side runs: the files, the command, and what it must print."""

import contextlib
import functools
import http.server
import io
import json
import random
import tarfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

PACKAGES, FILES_IN_A_PACKAGE = 100, 100


@functools.cache
def source_tree(count: int) -> dict[str, bytes]:
    """Files of about 4 KB, ten to a folder. One in a hundred has a TODO."""
    draw = random.Random(count)
    lines = [f"export const name{n} = compute({draw.random()}, 'text');\n" for n in range(5000)]
    return {
        f"src/{n // 1000}/{n // 10}/{n}.js": "".join(
            [*draw.choices(lines, k=70), "// TODO\n" * (n % 100 == 0)]
        ).encode()
        for n in range(count)
    }


def _words() -> dict[str, bytes]:
    draw = random.Random(1)
    return {"words": "".join(f"word{n % 5000}\n" for n in draw.sample(range(200_000), 200_000)).encode()}


@dataclass(frozen=True)
class Work:
    command: str
    prints: str
    files: Callable[[], dict[str, bytes]] = dict


WORK = {
    "trivial": Work("echo hi", "hi\n"),
    "trivial_large": Work("echo hi", "hi\n", lambda: source_tree(20_000)),
    "write": Work("echo $RANDOM > f", ""),
    "write_large": Work("echo $RANDOM > f", "", lambda: source_tree(20_000)),
    "grep": Work("grep -r TODO . | wc -l", "100\n", lambda: source_tree(10_000)),
    "sort": Work("sort words | uniq -c | sort -rn | wc -l", "5000\n", _words),
}


def _package(name: str, number: int) -> bytes:
    sources = list(source_tree(PACKAGES * FILES_IN_A_PACKAGE).values())[number::PACKAGES]
    files = {f"lib/{n // 10}/{n}.js": source for n, source in enumerate(sources[1:])}
    files["package.json"] = json.dumps({"name": name, "version": "1.0.0"}).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as tar:
        for path, data in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


@contextlib.contextmanager
def npm_install() -> Iterator[tuple[str, Work]]:
    """The origin of a registry on the loopback interface, and an install of 10,000 files from it."""
    answers: dict[str, bytes] = {}

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answers[self.path])

        def log_message(self, *_: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.socket.listen(1024)
        origin, names = f"http://127.0.0.1:{server.server_port}", [f"p{n}" for n in range(PACKAGES)]
        for number, name in enumerate(names):
            version = {"name": name, "version": "1.0.0", "dist": {"tarball": f"{origin}/{name}.tgz"}}
            listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
            answers |= {f"/{name}": json.dumps(listing).encode(), f"/{name}.tgz": _package(name, number)}
        threading.Thread(target=server.serve_forever).start()
        install = f"npm install --prefix . --silent --no-audit --registry {origin} {' '.join(names)}"
        try:
            yield origin, Work(f"{install} && ls node_modules | wc -l", f"{PACKAGES}\n")
        finally:
            server.shutdown()
