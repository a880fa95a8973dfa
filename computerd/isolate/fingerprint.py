"""Names everything that decides what a cell computes."""

import hashlib
import sys
from importlib import metadata
from pathlib import Path

from computerd.isolate import engine

LIBRARIES = "quickjs-ng", "tree-sitter-javascript", "ada-url", "icu4py", "tzdata", "webencodings", "zlib-ng"


def fingerprint() -> str:
    folder = Path(__file__).parent
    code = hashlib.sha256()
    for path in sorted([*folder.rglob("*.js"), *folder.rglob("*.py")]):
        code.update(path.read_bytes())
    libraries = " ".join(f"{name}={metadata.version(name)}" for name in LIBRARIES)
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"engine={engine.VERSION} guest={code.hexdigest()[:16]} python={python} {libraries}"
