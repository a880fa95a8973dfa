"""Where isolates come from: the zygote, its spares, and forks of any isolate."""

import asyncio
import contextlib
import socket
import struct
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path

from computerd import pidfd
from computerd.config import Config
from computerd.errors import ComputerdError
from computerd.pool import warm_up
from computerd.pool.fork_gate import ForkGate
from computerd.pool.image import Elsewhere
from computerd.pool.images import ImageFolder
from computerd.pool.isolate import Isolate, IsolateGone, kill_once_forked
from computerd.pool.strays import Strays
from computerd.pool.zygote import StartingZygote
from computerd.protocol import control, records
from computerd.readiness import readable
from computerd.rpc.transport import CREDENTIALS
from computerd.tasks import Tasks

START_SECONDS = 60
FORK_SECONDS = 20
REAP_SECONDS = 5
SAVE_AT_STOP_SECONDS = 20
NO_FORK = records.CellError("crashed", "No isolate could be started.")
POPULAR_AFTER = 4  # isolates of one runtime. A daemon with a session or two never pays for `_prepare`


class IsolatePool:
    ready: records.Ready

    def __init__(self, config: Config, state_dir: Path, elsewhere: Elsewhere | None = None) -> None:
        self._config = config
        self._state_dir = state_dir
        self.images = ImageFolder(state_dir / "images", config.isolates.max_image_bytes, elsewhere)
        limits = config.limits
        # A report holds a value, effects and bytecode; a batch of calls up to two packed payloads.
        self._max_message_bytes = (
            4 * limits.max_payload_bytes + limits.max_effect_bytes + 32 * limits.max_source_bytes
        )
        self.isolates: dict[int, Isolate] = {}
        self._zygote: Isolate | None = None
        self._starting = asyncio.Lock()
        self._preparing = asyncio.Lock()  # an isolate takes one request at a time
        self._uses = Counter[int]()  # of each runtime, since the zygote started
        self._spares: deque[Isolate] = deque()
        self._refill: asyncio.Task[None] | None = None
        self._strays = Strays()
        self._tasks = Tasks()
        self._emptied = asyncio.Event()
        self._closed = False
        self.keeps_isolates = config.isolates.idle_seconds > 0
        self.make_room: Callable[[], None] = lambda: None  # may end resting isolates

    def runtime(self, version: int = 0) -> records.Runtime:
        """The runtime of that number, or by default the newest."""
        runtimes = self.ready.runtimes
        if not 0 <= version <= len(runtimes):
            message = f"the session keeps runtime {version}, and this computerd has up to {len(runtimes)}"
            raise ComputerdError("storage", f"{message}: upgrade computerd")
        return runtimes[version - 1]

    def living(self) -> int:
        return sum(isolate.alive for isolate in self.isolates.values())

    async def zygote(self) -> Isolate:
        async with self._starting:
            if self._zygote is None or not self._zygote.alive:
                self._zygote = await self._start_zygote()
            return self._zygote

    async def _start_zygote(self) -> Isolate:
        starting = StartingZygote(self._config, self._state_dir, self.images.address_seed)
        self._strays.groups.add(starting.pid)
        try:
            async with asyncio.timeout(START_SECONDS):
                await _readable(starting.control)
            message, listener, _, _ = socket.recv_fds(starting.control, 1 << 16, 1)
            ready = _readiness(message)
        except BaseException as error:
            starting.abandon()
            if isinstance(error, OSError | records.Malformed):
                raise IsolateGone(NO_FORK) from None
            raise
        zygote = self._adopt(starting.pid, starting.control, ForkGate(listener[0] if listener else None))
        zygote.connect(starting.rpc, self._max_message_bytes)
        if not (ready.layers["seccomp"] or ready.layers["landlock"] or self._config.sandbox.allow_unconfined):
            zygote.kill()
            causes = "; ".join(f"{layer}: {ready.problems[layer]}" for layer in ("seccomp", "landlock"))
            advice = "To run cells without a sandbox, set `allow_unconfined = true` under [sandbox]."
            raise ComputerdError("denied", f"neither seccomp nor Landlock can be had ({causes}). {advice}")
        self.ready = ready
        self._uses.clear()
        await warm_up.zygote(zygote, self.runtime(), rounds=1)
        return zygote

    async def _prepare(self, runtime: int) -> None:
        """Have the zygote do once what each isolate of that runtime would otherwise do for itself."""
        with contextlib.suppress(IsolateGone):
            async with self._preparing:
                zygote = self._zygote
                assert zygote
                while not await zygote.ask("prepare", "done", runtime=runtime):
                    pass
                await warm_up.zygote(zygote, self.runtime(), rounds=warm_up.SPECIALIZING_ROUNDS)

    def _adopt(self, pid: int, sock: socket.socket, gate: ForkGate) -> Isolate:
        isolate = self.isolates[pid] = Isolate(pid, pidfd.open(pid), sock, gate, lambda: self._on_exit(pid))
        if self._closed:
            isolate.kill()
        return isolate

    def _on_exit(self, pid: int) -> None:
        del self.isolates[pid]
        if not self.isolates:
            self._emptied.set()

    async def fresh(self, runtime: int = 0) -> Isolate:
        """An isolate that has run nothing. Its heap is the newest runtime's, whatever `runtime` it is for."""
        runtime = self.runtime(runtime).version
        self._uses[runtime] += 1
        if self._uses[runtime] == POPULAR_AFTER:
            self._tasks.spawn(self._prepare(runtime))
        while self._spares:
            if (spare := self._spares.popleft()).alive:
                return spare
        zygote = await self.zygote()
        try:
            return await self.copy_of(zygote)
        except IsolateGone:
            if zygote.alive:
                raise
            return await self.copy_of(await self.zygote())

    async def copy_of(self, parent: Isolate) -> Isolate:
        """A fork for the caller alone. If the caller is cancelled, the fork is killed."""
        forking = self.fork(parent)
        try:
            return await asyncio.shield(forking)
        except asyncio.CancelledError:
            forking.add_done_callback(kill_once_forked)
            raise

    def refill(self) -> None:
        """Replace the spares that were taken. Forking competes with a cell, so call it after one."""
        if self._refill is None and len(self._spares) < self._config.isolates.spares and not self._closed:
            self._refill = self._tasks.spawn(self._make_spares())

    async def _make_spares(self) -> None:
        try:
            with contextlib.suppress(IsolateGone, ComputerdError):
                while len(self._spares) < self._config.isolates.spares and not self._closed:
                    spare = await self.fork(await self.zygote())
                    await warm_up.spare(spare)
                    self._spares.append(spare)
        finally:
            self._refill = None

    def fork(self, parent: Isolate, *, parked: bool = False) -> "asyncio.Task[Isolate]":
        """A copy of `parent` as it is now, whatever it is asked next. The task raises IsolateGone.

        A `parked` one is a checkpoint: it can only be forked.
        """
        self.make_room()
        ours: list[socket.socket] = []
        with contextlib.suppress(OSError), contextlib.ExitStack() as theirs:
            descriptors = []
            for _ in range(1 if parked else 2):
                near, far = socket.socketpair()
                ours.append(near)
                descriptors.append(theirs.enter_context(far).fileno())
            ours[0].setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
            if parent.alive:
                parent.order(control.FORK, descriptors)
                parent.gate.permit(parent.pid)
        return self._tasks.spawn(self._receive_child(ours, parent))

    async def _receive_child(self, ours: list[socket.socket], parent: Isolate) -> Isolate:
        try:
            async with asyncio.timeout(FORK_SECONDS):
                await _readable(ours[0])
            hello, credentials, _, _ = ours[0].recvmsg(
                control.HEADER.size, socket.CMSG_SPACE(CREDENTIALS.size)
            )
            pid = CREDENTIALS.unpack(credentials[0][2])[0]  # the kernel's word, not the child's
            if hello != control.frame(control.HELLO) or pid in self.isolates:
                raise OSError("this is no new child")
            ours[0].setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, False)
            child = self._adopt(pid, ours[0], parent.gate)
        except (OSError, IndexError, struct.error):
            for sock in ours:
                sock.close()
            parent.gate.revoke(parent.pid)
            parent.read_output()  # finds out if it has died
            self._strays.suspect()
            raise IsolateGone(NO_FORK) from None
        if len(ours) > 1:
            child.connect(ours[1], self._max_message_bytes)
        return child

    def sweep(self) -> None:
        self._strays.sweep(known=self.isolates)

    async def close(self) -> None:
        self._closed = True
        await self.images.close(SAVE_AT_STOP_SECONDS)
        if self._refill:
            await self._refill
        self._emptied.clear()
        for isolate in self.isolates.values():
            isolate.kill()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REAP_SECONDS):
                if self.isolates:
                    await self._emptied.wait()


def _readiness(message: bytes) -> records.Ready:
    payload = message[control.HEADER.size :]
    if message[:1] == bytes([control.ABORT]):
        raise IsolateGone(records.decode(payload, type=records.CellError))
    return records.decode(payload, type=records.Ready)


async def _readable(sock: socket.socket) -> None:
    sock.setblocking(False)
    await readable(sock.fileno())
