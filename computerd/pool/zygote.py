"""Starts the zygote. This file imports little, so that the zygote can load while the daemon itself does."""

import contextlib
import os
import signal
import site
import socket
import sys
from pathlib import Path

from computerd.config import Config
from computerd.protocol import records

IMAGES_FOLDER, SEED_FILE, SEED_BYTES = "images", "addresses", 32


def stored_seed(state_dir: Path) -> bytes:
    """What decides where heaps lie in memory. It is drawn anew if the folder has none."""
    with contextlib.suppress(OSError):
        if len(stored := (state_dir / IMAGES_FOLDER / SEED_FILE).read_bytes()) == SEED_BYTES:
            return stored
    return os.urandom(SEED_BYTES)


class StartingZygote:
    """A process that has yet to say that it is ready. If the daemon exits first, so does this."""

    def __init__(self, config: Config, state_dir: Path, address_seed: bytes | None = None) -> None:
        self.address_seed = address_seed or stored_seed(state_dir)
        limits = config.limits
        boot = records.Boot(
            records.Settings(limits.max_payload_bytes, limits.max_log_bytes),
            limits.max_heap_bytes,
            limits.max_concurrent_calls,
            limits.max_effect_bytes,
            str(state_dir.absolute()),
            self.address_seed,
        )
        (self.control, their_control), (self.rpc, their_rpc) = socket.socketpair(), socket.socketpair()
        self.control.sendall(records.encode(boot))
        # UTC whatever the host has, and one order for Python's sets in every replay.
        environment = {"TZ": "UTC0", "PYTHONHASHSEED": "0"}
        environment |= {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "PYTHONUSERBASE": site.getuserbase()}
        with their_control, their_rpc:
            self.pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-P", "-X", "utf8", "-m", "computerd.isolate"],
                environment,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, end.fileno(), fd)
                    for fd, end in enumerate((their_control, their_rpc))
                ],
            )

    def abandon(self) -> None:
        self.control.close()
        self.rpc.close()
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
