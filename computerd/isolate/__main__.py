"""The zygote. The daemon starts it with its control socket as standard input, and a Boot on it."""

import os
import socket

from computerd.isolate.process import Process
from computerd.wire import records

if __name__ == "__main__":
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    for name in os.environ.keys() - {"TZ"}:
        del os.environ[name]
    control = socket.socket(fileno=os.dup(0))
    Process(control, records.decode(control.recv(1 << 16), type=records.Boot)).serve()
