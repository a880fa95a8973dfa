"""The life of an isolate process.

The zygote, checkpoints and working isolates are all this one program, waiting for a request or for
an order. A checkpoint is just a fork that was given no RPC socket.
"""

import asyncio
import ctypes
import gc
import os
import select
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from computerd import allocator, rpc
from computerd.isolate import image
from computerd.isolate.loop import PumpedLoop
from computerd.isolate.output import Output
from computerd.isolate.region import Region
from computerd.isolate.runner import Runner
from computerd.isolate.sandbox import confine
from computerd.isolate.sandbox.kernel import NUMBERS, column
from computerd.isolate.sandbox.policy import CLONE_PARENT, PR_SET_PDEATHSIG
from computerd.protocol import control, records

CLONE = NUMBERS["clone"][column()]
MAX_PYTHON_FRAMES = 30_000
MAX_MESSAGE_BYTES = 1 << 40  # the daemon is trusted

_libc = ctypes.PyDLL(None)
_syscall, _prctl = _libc.syscall, _libc.prctl
_syscall.argtypes = _prctl.argtypes = [ctypes.c_long] * 6


class Process(rpc.Server):
    """The process, and its `Isolate` server. An RPC method only notes its request, which `serve` runs."""

    interface = "isolate.Isolate"

    def __init__(
        self, sock: socket.socket, rpc_sock: socket.socket, boot: records.Boot, heap_address: int
    ) -> None:
        self._daemon = os.getppid()
        self._die_with_daemon()
        self._loop = PumpedLoop()
        self._loop.install()
        self._kj_loop = rpc.running()
        self._loop.create_task(self._kj_loop.__aenter__())
        self._loop.settle()
        assert self.schema  # loaded now, while the file can still be read
        self._output = Output(sock, boot.settings.max_log_bytes)
        self._runner = Runner(self._loop, self._output, boot, Region(heap_address))
        sys.unraisablehook = self._on_unraisable
        self._connection: rpc.Connection | None
        self._request: tuple[Callable[..., rpc.Fields], rpc.Fields, asyncio.Future[rpc.Fields]] | None = None
        self._orders: list[tuple[bytes, list[int]]] = []  # with their descriptors
        self._image: image.MappedFile | None = None
        self._listen()
        self._serve_on(rpc_sock)
        # Guest code nests Python frames through callbacks. The engine's stack check must trip first.
        sys.setrecursionlimit(MAX_PYTHON_FRAMES)
        self._confine(boot)

    def _confine(self, boot: records.Boot) -> None:
        guest = self._runner.guest
        builtins = guest.engine.call(guest.js.builtinModules)
        with open(os.devnull, "r+b") as nothing:
            for fd in range(3):
                os.dup2(nothing.fileno(), fd)
        allocator.keep_freed_memory()
        allocator.return_freed_memory()  # each fork copies the tables of every page
        gc.freeze()  # a collection would otherwise write to every page shared with the zygote
        self._confinement = sandbox = confine(max_heap_bytes=boot.max_heap_bytes, hidden=[boot.state_dir])
        ready = records.encode(
            records.Ready(
                self._runner.runtimes, self._runner.image_keys, sandbox.layers, sandbox.problems, builtins
            )
        )
        sandbox.announce(self._output.sock, control.frame(control.READY, ready))

    def serve(self) -> NoReturn:
        try:
            while True:
                self._loop.pump(None)
                if self._request:
                    self._read_orders()  # a checkpoint ordered before the request must not include it
                while self._orders:
                    self._obey(*self._orders.pop(0))
                if self._request:
                    self._answer()
        except BaseException as error:
            self._runner.guest.on_fault(error)

    def _on_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_value and "ctypes callback" in (unraisable.err_msg or ""):  # the allocator
            self._runner.guest.on_fault(unraisable.exc_value)

    def _answer(self) -> None:
        assert self._request
        (work, params, result), self._request = self._request, None
        self._require_own_heap()
        results = work(**params)
        self._require_own_heap()
        result.set_result(results)
        self._loop.settle()
        self._runner.rest()

    def _defer(self, work: Callable[..., rpc.Fields], params: rpc.Fields) -> "asyncio.Future[rpc.Fields]":
        result = self._loop.create_future()
        self._request = work, params, result
        return result

    @rpc.method
    def run_context(self, **params: Any) -> "asyncio.Future[rpc.Fields]":
        return self._defer(self._runner.run, params)

    @rpc.method
    def replay_context(self, **params: Any) -> "asyncio.Future[rpc.Fields]":
        return self._defer(self._runner.replay, params)

    @rpc.method
    def look_context(self, **params: Any) -> "asyncio.Future[rpc.Fields]":
        return self._defer(self._runner.look, params)

    @rpc.method
    def begin_context(self, **params: Any) -> "asyncio.Future[rpc.Fields]":
        return self._defer(self._runner.begin, params)

    @rpc.method
    def prepare_context(self, **params: Any) -> "asyncio.Future[rpc.Fields]":
        return self._defer(self._runner.prepare, params)

    @rpc.method
    def load_context(self, **params: Any) -> "asyncio.Future[rpc.Fields]":
        return self._defer(self._load, params)

    def _load(self, seal: bytes) -> rpc.Fields:
        assert self._image
        return self._runner.load(seal, self._image.descriptor)

    def _require_own_heap(self) -> None:
        """If someone has edited the image that the heap is mapped from, no result can be trusted."""
        if self._image and self._image.has_changed:
            os._exit(1)

    def _listen(self) -> None:
        self._loop.add_reader(self._output.sock.fileno(), self._read_orders)
        self._control = select.poll()
        self._control.register(self._output.sock, select.POLLIN)

    def _read_orders(self) -> None:
        while self._control.poll(0):
            order, rights, _, _ = self._output.sock.recvmsg(1, socket.CMSG_SPACE(8))
            if not order:
                os._exit(0)
            self._orders.append((order, list(memoryview(rights[0][2]).cast("i"))))

    def _obey(self, order: bytes, descriptors: list[int]) -> None:
        self._require_own_heap()
        if order == control.FORK:
            self._fork(descriptors)
        elif order == control.TAKE_IMAGE:
            self._image = image.MappedFile(descriptors[0])
        else:
            with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptors[0]) as sink:
                image.send(self._runner.guest, sink.recv(control.SEAL_BYTES), sink)
            os._exit(0)

    def _fork(self, descriptors: list[int]) -> None:
        if len(descriptors) == 1:  # a checkpoint, which would keep all this free memory alive
            allocator.return_freed_memory()
            self._runner.guest.region.tidy(thoroughly=False)
        # Not os.fork: every isolate is the daemon's own child, which it reaps and takes down with it.
        if _syscall(CLONE, CLONE_PARENT | signal.SIGCHLD, 0, 0, 0, 0) != 0:
            for fd in descriptors:
                os.close(fd)
            return
        self._die_with_daemon()
        self._confinement.after_fork()
        self._loop.install()
        self._leave_parent()
        sockets = [socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, fd) for fd in descriptors]
        self._output.sock = sockets[0]
        self._listen()
        self._output.send(control.HELLO)
        if len(sockets) > 1:
            self._serve_on(sockets[1])

    def _serve_on(self, sock: socket.socket) -> None:
        self._connection = rpc.Connection(sock, bootstrap=self, max_message_bytes=MAX_MESSAGE_BYTES)

    def _leave_parent(self) -> None:
        self._loop.remove_reader(self._output.sock.fileno())
        self._output.sock.close()
        while self._orders:
            for fd in self._orders.pop()[1]:
                os.close(fd)
        if self._connection:
            self._connection.transport.abort()
            self._connection.close()
            self._connection = None
            self._loop.settle()
        self._request = None

    def _die_with_daemon(self) -> None:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0, 0)
        if os.getppid() != self._daemon:
            os._exit(0)
