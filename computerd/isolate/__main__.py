"""The zygote. The daemon starts it with its control and RPC sockets as descriptors 0 and 1."""

import contextlib
import gc
import os
import socket

from computerd.protocol import control, records


def close_inherited() -> None:
    """`os.closerange` may try every number up to the limit, which some containers set to a billion."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2:
            with contextlib.suppress(OSError):  # the listing's own
                os.close(descriptor)


def main() -> None:
    os.setsid()  # some builds of Python cannot ask posix_spawn for this
    gc.disable()  # see collect_python_garbage in engine.py
    close_inherited()
    for name in os.environ.keys() - {"TZ"}:
        del os.environ[name]
    orders, rpc = (socket.socket(fileno=os.dup(fd)) for fd in (0, 1))
    boot = orders.recv(1 << 16)
    if not boot:  # the daemon has died already
        return
    try:
        told = records.decode(boot, type=records.Boot)
        from computerd.isolate import placement

        heap_address = placement.place(told.address_seed)
        from computerd.isolate.process import Process

        process = Process(orders, rpc, told, heap_address)
    except BaseException as error:  # by now its standard error may be gone
        cause = records.well_formed(f"{type(error).__name__}: {error}"[:2000])
        orders.sendall(control.frame(control.ABORT, records.encode(records.CellError("crashed", cause))))
        os._exit(1)
    process.serve()


if __name__ == "__main__":
    main()
