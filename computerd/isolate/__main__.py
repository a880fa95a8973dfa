"""The zygote. The daemon starts it with its control and RPC sockets as descriptors 0 and 1."""

import os
import socket

from computerd.isolate.process import Process
from computerd.protocol import records

if __name__ == "__main__":
    os.setsid()  # some builds of Python cannot ask posix_spawn for this
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    for name in os.environ.keys() - {"TZ"}:
        del os.environ[name]
    control, rpc = (socket.socket(fileno=os.dup(fd)) for fd in (0, 1))
    if boot := control.recv(1 << 16):  # else the daemon has died already
        Process(control, rpc, records.decode(boot, type=records.Boot)).serve()
