"""Images for a model. If its API refuses one, the conversation may end, so each is decoded first.

That happens in `picture_worker`, a process of its own, because decoders can be made to hang or to crash.
"""

import asyncio
import base64
import functools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgpack
from mcp import types

SVG = "image/svg+xml"
MAX_FILE_BYTES = 64 << 20
MAX_WORKERS = 2
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "image/bmp": re.compile(rb"BM....\0\0\0\0", re.DOTALL),
    "image/tiff": re.compile(rb"II\*\0|MM\0\*"),
    "image/avif": re.compile(rb"\0...ftypavi[fs]", re.DOTALL),
}


@dataclass(frozen=True, slots=True)
class Image:
    mime_type: str
    data: bytes

    def content(self) -> types.ImageContent:
        return types.ImageContent(data=base64.b64encode(self.data).decode(), mime_type=self.mime_type)


@dataclass(frozen=True, slots=True)
class Prepared:
    image: Image | None  # None if it cannot be shown
    note: str


def type_of(head: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(head)), None)


async def prepare(images: list[Image]) -> list[Prepared]:
    """Checks each, draws an SVG, and scales down what is too large."""
    done: list[Prepared] = []
    while len(done) < len(images):
        done += await asyncio.get_running_loop().run_in_executor(_threads(), _run_worker, images[len(done) :])
    return done


@functools.cache
def _threads() -> ThreadPoolExecutor:
    """Each waits for one worker, so this bounds the workers of all servers in the process."""
    return ThreadPoolExecutor(MAX_WORKERS, "computerd-images")


def _run_worker(images: list[Image]) -> list[Prepared]:
    """If an image ends the worker, the list stops after that image."""
    try:
        worker = subprocess.run(
            [sys.executable, "-P", "-B", "-m", "computerd.picture_worker"],
            input=msgpack.packb([(each.mime_type == SVG, each.data) for each in images]),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_environment(),
            cwd="/",
        )
    except OSError as error:
        return [_prepared(each, "", b"", f"no process could be started: {error.strerror}") for each in images]
    pictures = msgpack.Unpacker()
    pictures.feed(worker.stdout)
    ended = (
        "",
        b"",
        "decoding it took too much time or memory" if worker.returncode < 0 else "decoding failed",
    )
    return [_prepared(image, *picture) for image, picture in zip(images, [*pictures, ended], strict=False)]


def _environment() -> dict[str, str]:
    """Enough to find the same libraries, and no secret."""
    return {"PYTHONPATH": ":".join(filter(None, sys.path))}


def _prepared(original: Image, mime_type: str, data: bytes, remark: str) -> Prepared:
    told = f"{original.mime_type}, {len(original.data):,} bytes"
    if not mime_type:
        return Prepared(None, f"[{told}: not shown, as {remark}]")
    return Prepared(Image(mime_type, data or original.data), f"[{told}: {remark}]" if remark else "")
