"""Plays the daemon for probe_zygote.py."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from computerd.pool.fork_gate import ForkGate
from tests.sandbox.restricted import restricted


def socket_pair():
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    ours.setblocking(False)
    return ours, theirs


async def receive(channel):
    return await asyncio.get_running_loop().sock_recv(channel, 65536)


@dataclass
class Probe:
    pid: int
    channel: socket.socket

    async def attempt(self, source, **names):
        """{"result": the snippet's `result`} or {"error": an errno's name}; {} if the process is no more."""
        self.channel.send(json.dumps([source, names], default=str).encode())
        return json.loads(await receive(self.channel) or "{}")

    async def result(self, source, **names):
        outcome = await self.attempt(source, **names)
        assert "result" in outcome, outcome
        return outcome["result"]


class Zygote:
    def __init__(self, process, control):
        self.process = process
        self.control = control
        self.probes = []
        report, listeners, _, _ = socket.recv_fds(control, 65536, 1)
        self.layers, self.problems = json.loads(report)
        self.gate = ForkGate(listeners[0] if listeners else None)
        control.setblocking(False)

    async def fork(self):
        ours, theirs = socket_pair()
        with theirs:
            self.gate.permit(self.process.pid)
            socket.send_fds(self.control, [b"."], [theirs.fileno()])
        self.probes.append(Probe(int(await receive(self.control)), ours))
        return self.probes[-1]

    def end_all(self):
        while self.probes:
            probe = self.probes.pop()
            os.kill(probe.pid, signal.SIGKILL)
            os.waitpid(probe.pid, 0)
            probe.channel.close()
        self.process.kill()
        self.process.wait()


@asynccontextmanager
async def confined_zygote(restrictions=(), hidden=()):
    control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    script = Path(__file__).with_name("probe_zygote.py")
    command = restricted(restrictions, sys.executable, "-I", script, str(theirs.fileno()), *hidden)
    with control:
        with theirs:
            process = subprocess.Popen(command, env={}, pass_fds=[theirs.fileno()], start_new_session=True)
        zygote = Zygote(process, control)
        try:
            yield zygote
        finally:
            zygote.end_all()
            zygote.gate.close()
