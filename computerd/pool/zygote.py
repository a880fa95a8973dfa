"""Starts the zygote's process."""

import os
import signal
import site
import socket
import sys
from pathlib import Path

from computerd.config import Config
from computerd.protocol import records


class StartingZygote:
    """A process that has yet to say that it is ready."""

    def __init__(self, config: Config, state_dir: Path, address_seed: bytes) -> None:
        limits = config.limits
        boot = records.Boot(
            records.Settings(limits.max_payload_bytes, limits.max_log_bytes),
            limits.max_heap_bytes,
            limits.max_concurrent_calls,
            limits.max_effect_bytes,
            str(state_dir),
            address_seed,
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
