"""Names everything that decides what a cell computes, so that a divergence can say what has changed."""

import os
import re
import sys
from importlib import metadata
from pathlib import Path

from computerd.isolate import libm, runtimes
from computerd.protocol import records

LIBRARIES = (
    "quickjs-ng",
    "tree-sitter-javascript",
    "ada-url",
    "brotli",
    "icu4py",
    "tzdata",
    "webencodings",
    "zlib-ng",
)


def describe(digests: dict[int, str], math: str, settings: records.Settings) -> list[records.Runtime]:
    folder = Path(__file__).parent
    natives = [path.read_bytes() for path in sorted((folder / "natives").rglob("*.py"))]
    versions = {name: metadata.version(name) for name in LIBRARIES}
    host = {
        "natives": runtimes.digest(natives),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **versions,
        "machine": os.uname().machine,
        "libc": libm.LIBRARY.strip("-") or "unknown",
    }
    return [
        records.Runtime(
            version,
            _joined({"runtime": str(version), "js": digest, **host}),
            f"quickjs-ng={versions['quickjs-ng']} transform={runtimes.differences(version).transform}",
            math,
            settings,
        )
        for version, digest in digests.items()
    ]


def edition_of(runtime: records.Runtime) -> int:
    """The edition of compiler.py that first read these cells. An upgrade keeps it. Old logs name none."""
    named = re.search(r"transform=([0-9])$", runtime.compiler)
    return int(named[1]) if named else 1


def changes(then: str, now: str) -> dict[str, tuple[str, str]]:
    """Of two lists of name=value words, the names that are in both with different values."""
    old, new = (dict(word.partition("=")[::2] for word in words.split()) for words in (then, now))
    return {name: (old[name], new[name]) for name in new if old.get(name, new[name]) != new[name]}


def _joined(words: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in words.items())
