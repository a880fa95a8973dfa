"""What the sandbox and the daemon must agree on: the files an isolate may read, and system call numbers."""

import os
import sys
import sysconfig
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from computerd.errors import ComputerdError

# Architectures that the seccomp filter knows, in the order of the columns of every system call table.
ARCHITECTURES = ("x86_64", "aarch64")
# The calls that notify the daemon.
NOTIFYING_CALLS = {"clone": (56, 220), "open": (2, None), "openat": (257, 56)}
LIBRARY_FOLDERS = ("site-packages", "dist-packages", "lib-dynload")


def architecture() -> int | None:
    """This process's column in the system call tables."""
    machine = os.uname().machine
    return ARCHITECTURES.index(machine) if machine in ARCHITECTURES and sys.maxsize > 2**32 else None


def readable_paths() -> list[Path]:
    """All that an isolate may read, with links resolved: code and its data, never a checkout or a home."""
    candidates = [Path(__file__).parent, *_python_libraries(), *_shared_libraries()]
    return sorted({path.resolve() for path in candidates if os.path.exists(path)})


def require_unreadable(hidden: Iterable[str | Path]) -> None:
    """Refuse a folder that isolates could read."""
    for folder, root in product(hidden, readable_paths()):
        if Path(folder).resolve().is_relative_to(root):
            raise ComputerdError(
                "invalid", f"{folder} lies inside {root}, which isolates can read: choose another folder"
            )


def _python_libraries() -> list[Path]:
    paths = [Path(os.__file__).parent]
    paths += [path for path in map(Path, sys.path) if path.name in LIBRARY_FOLDERS]
    # After `pip install --target`, the folder of our dependencies has any name.
    engine = find_spec("_quickjs")
    if engine is not None and engine.origin is not None:
        paths.append(Path(engine.origin).parent)
    return paths


def _shared_libraries() -> list[Path]:
    paths = [Path("/etc/ld.so.cache"), Path("/lib64"), Path("/usr/lib64")]
    if triplet := sysconfig.get_config_var("MULTIARCH"):
        paths += [Path("/lib", triplet), Path("/usr/lib", triplet)]
    if own := sysconfig.get_config_var("LIBDIR"):
        paths.append(Path(own))
    return paths
