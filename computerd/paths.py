"""Where the daemon keeps its state and its socket, unless it is told."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

SOCKET_NAME = "computerd.sock"
MAX_SOCKET_PATH_BYTES = 107


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "computerd"


def state_dir() -> Path:
    return Path(os.environ.get("COMPUTERD_STATE_DIR") or _xdg("XDG_STATE_HOME", ".local/state"))


def config_file() -> Path | None:
    path = _xdg("XDG_CONFIG_HOME", ".config") / "config.toml"
    return path if path.exists() else None


def sockets(state: Path | None = None) -> list[Path]:
    """The socket to serve on, then others to try.

    The state folder always leads to its daemon's socket, for clients that start without XDG_RUNTIME_DIR.
    """
    if chosen := os.environ.get("COMPUTERD_SOCKET"):
        return [Path(chosen)]
    in_state = (state or state_dir()) / SOCKET_NAME
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    if runtime and not state and not os.environ.get("COMPUTERD_STATE_DIR"):
        return [Path(runtime, SOCKET_NAME), in_state]
    return [in_state]


@contextlib.contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """An address for `path`, even if that is too long for a Unix socket."""
    if len(bytes(path)) <= MAX_SOCKET_PATH_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
