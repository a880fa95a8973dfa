"""A zygote whose children run Python instead of JavaScript: what a cell that took over its process could do.

It is confined and forked as the real one is. A child runs each snippet and answers with its outcome.
"""

import ctypes
import errno
import fcntl
import json
import mmap
import os
import resource
import signal
import socket
import stat
import sys
import threading

from computerd.isolate.sandbox import confine, kernel

libc = ctypes.CDLL(None, use_errno=True)
MODULES = {each.__name__: each for each in (fcntl, mmap, os, resource, signal, socket, stat, sys, threading)}


def c(function, *arguments):
    if (result := getattr(libc, function)(*arguments)) < 0:
        raise OSError(ctypes.get_errno(), function)
    return result


def clone(flags=0x8000 | signal.SIGCHLD):
    """Fork a child that ends at once, and return its id."""
    return kernel.syscall("clone", flags, 0, 0, 0, 0) or os._exit(0)


def run_snippet(message, channel):
    source, names = json.loads(message)
    scope = {**MODULES, **names, "c": c, "clone": clone, "channel": channel}
    try:
        exec(source, scope)
        return json.dumps({"result": scope.get("result")})
    except OSError as error:
        return json.dumps({"error": errno.errorcode[error.errno]})
    except Exception as error:
        return json.dumps({"error": repr(error)})


def main():
    control = socket.socket(fileno=int(sys.argv[1]))
    confinement = confine(max_heap_bytes=64 << 20, hidden=sys.argv[2:])
    confinement.announce(control, json.dumps([confinement.layers, confinement.problems]).encode())

    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            if pid := kernel.syscall("clone", 0x8000 | signal.SIGCHLD, 0, 0, 0, 0):
                control.send(str(pid).encode())
                continue
            c("prctl", 1, signal.SIGKILL)
            confinement.after_fork()
            control.close()
            while message := channel.recv(65536):
                channel.send(run_snippet(message, channel).encode())
            os._exit(0)


if __name__ == "__main__":
    main()
