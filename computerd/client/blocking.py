"""The client for programs without asyncio: the same methods, which block.

The asynchronous client runs on a thread of its own, which alone touches the connection. Any number of
other threads may call at once.
"""

import asyncio
import atexit
import builtins
import concurrent.futures
import contextlib
import functools
import queue
import threading
import traceback
from collections.abc import Callable, Collection, Coroutine, Iterator
from ssl import SSLContext
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from computerd import client, rpc
from computerd.client import files, repl, workspace
from computerd.client.address import AddressLike
from computerd.errors import Disconnected

P = ParamSpec("P")
T = TypeVar("T")
Connecting = contextlib.AbstractAsyncContextManager[client.Client]
WALK_BATCH = 1000  # entries that change threads together
_CLOSED = "the connection to the daemon is closed"


class _Connection:
    def __init__(self, connecting: Connecting) -> None:
        self._closing = False
        self._lock = threading.RLock()  # no call is handed over after the order to close
        self._stop = asyncio.Event()
        self._calls: set[asyncio.Task[Any]] = set()
        self._loop = asyncio.SelectorEventLoop()  # whatever policy the program has set
        opened: concurrent.futures.Future[client.Client] = concurrent.futures.Future()
        self._thread = threading.Thread(
            target=self._run, args=(connecting, opened), name="computerd-client", daemon=True
        )
        self._thread.start()
        atexit.register(self.close)  # else the interpreter would free the connection on the wrong thread
        try:
            self.client = opened.result()
        except BaseException:
            self.close()
            raise

    def _run(self, connecting: Connecting, opened: "concurrent.futures.Future[client.Client]") -> None:
        async def serve() -> None:
            async with rpc.running():
                try:
                    async with connecting as connected:
                        opened.set_result(connected)
                        await self._stop.wait()
                except Exception as error:
                    opened.set_exception(error)
                for call in self._calls:
                    call.cancel()
                await asyncio.gather(*self._calls, return_exceptions=True)

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    def close(self) -> None:
        self._refuse_own_thread()
        with self._lock, contextlib.suppress(RuntimeError):  # the loop has ended
            self._closing = True
            self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        atexit.unregister(self.close)

    def call(self, method: Callable[..., Coroutine[Any, Any, T]], /, *args: Any, **options: Any) -> T:
        """Callbacks (`on_...`) run on the calling thread. An exception there, such as Ctrl-C, cancels."""
        self._refuse_own_thread()
        inbox: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        for name, callback in options.items():
            if name.startswith("on_") and callback:
                options[name] = lambda *news, tell=callback: inbox.put(functools.partial(tell, *news))
        started: list[asyncio.Task[T]] = []

        def start() -> None:
            started.append(task := self._loop.create_task(_unlinked(method, args, options)))
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)
            task.add_done_callback(lambda _: inbox.put(None))

        try:
            self._hand_over(start)  # with this thread's context, and so a host function's `current_call`
            while deliver := inbox.get():
                deliver()
        except BaseException:
            with contextlib.suppress(Disconnected):
                self._hand_over(lambda: started and started[0].cancel())
            raise
        if started[0].cancelled():
            raise Disconnected(_CLOSED)
        return started.pop().result()

    def _hand_over(self, step: Callable[[], object]) -> None:
        with self._lock:
            if self._closing or not self._thread.is_alive():  # a forked child has no such thread
                raise Disconnected(_CLOSED)
            self._loop.call_soon_threadsafe(step)

    def _refuse_own_thread(self) -> None:
        if threading.current_thread() is self._thread:
            raise RuntimeError("an `async def` host function cannot use the blocking client: make it a `def`")


async def _unlinked(method: Callable[..., Coroutine[Any, Any, T]], args: Any, options: Any) -> T:
    """An exception goes to another thread, so its frames must not hold any of pycapnp's objects."""
    try:
        return await method(*args, **options)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)
        raise


class _Wrapper(Generic[T]):
    def __init__(self, connection: _Connection, inner: T) -> None:
        self._connection = connection
        self._inner = inner


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: _Wrapper[Any], /, *args: P.args, **options: P.kwargs) -> T:
        return self._connection.call(method, self._inner, *args, **options)

    return call


class Files(_Wrapper[files.Files]):
    read_file = _blocking(files.Files.read_file)
    write_file = _blocking(files.Files.write_file)
    download = _blocking(files.Files.download)
    upload = _blocking(files.Files.upload)
    read_some = _blocking(files.Files.read_some)
    write_many = _blocking(files.Files.write_many)
    splice = _blocking(files.Files.splice)
    stat = _blocking(files.Files.stat)
    list = _blocking(files.Files.list)
    mkdir = _blocking(files.Files.mkdir)
    symlink = _blocking(files.Files.symlink)
    remove = _blocking(files.Files.remove)
    rename = _blocking(files.Files.rename)

    def walk(
        self, path: files.StrPath = ".", *, recursive: bool = True, prune: Collection[str] = ()
    ) -> Iterator[files.FileEntry]:
        entries = self._inner.walk(path, recursive=recursive, prune=prune)

        async def take() -> builtins.list[files.FileEntry]:
            batch: builtins.list[files.FileEntry] = []
            while len(batch) < WALK_BATCH and (entry := await anext(entries, None)):
                batch.append(entry)
            return batch

        while batch := self._connection.call(take):
            yield from batch


class Repl(_Wrapper[repl.Repl]):
    eval = _blocking(repl.Repl.eval)
    cancel = _blocking(repl.Repl.cancel)
    history = _blocking(repl.Repl.history)
    history_page = _blocking(repl.Repl.history_page)
    rewind = _blocking(repl.Repl.rewind)
    reset = _blocking(repl.Repl.reset)
    restore = _blocking(repl.Repl.restore)
    upgrade = _blocking(repl.Repl.upgrade)
    delete = _blocking(repl.Repl.delete)
    variables = _blocking(repl.Repl.variables)
    complete = _blocking(repl.Repl.complete)

    @property
    def name(self) -> str:
        return self._inner.name

    def fork(self, name: str, at: int | None = None) -> "Repl":
        return Repl(self._connection, self._connection.call(self._inner.fork, name, at))


class Workspace(_Wrapper[workspace.Workspace]):
    exec = _blocking(workspace.Workspace.exec)
    provide = _blocking(workspace.Workspace.provide)
    sh = _blocking(workspace.Workspace.sh)
    pending = _blocking(workspace.Workspace.pending)
    approve = _blocking(workspace.Workspace.approve)
    deny = _blocking(workspace.Workspace.deny)
    respond = _blocking(workspace.Workspace.respond)
    sessions = _blocking(workspace.Workspace.sessions)
    history = _blocking(workspace.Workspace.history)
    history_page = _blocking(workspace.Workspace.history_page)
    calls = _blocking(workspace.Workspace.calls)
    describe = _blocking(workspace.Workspace.describe)
    delete = _blocking(workspace.Workspace.delete)
    export_to = _blocking(workspace.Workspace.export_to)
    import_from = _blocking(workspace.Workspace.import_from)
    verify = _blocking(workspace.Workspace.verify)
    grant = _blocking(workspace.Workspace.grant)
    granted = _blocking(workspace.Workspace.granted)
    revoke = _blocking(workspace.Workspace.revoke)
    revoke_all = _blocking(workspace.Workspace.revoke_all)
    create_token = _blocking(workspace.Workspace.create_token)
    revoke_token = _blocking(workspace.Workspace.revoke_token)
    tokens = _blocking(workspace.Workspace.tokens)

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def fs(self) -> Files:
        return Files(self._connection, self._inner.fs)

    def repl(self, name: str = "main") -> Repl:
        return Repl(self._connection, self._inner.repl(name))

    def read_only(self) -> "Workspace":
        return Workspace(self._connection, self._inner.read_only())


class Client(_Wrapper[client.Client]):
    workspaces = _blocking(client.Client.workspaces)
    status = _blocking(client.Client.status)
    reload = _blocking(client.Client.reload)
    stop = _blocking(client.Client.stop)
    round_trip = _blocking(client.Client.round_trip)
    create_token = _blocking(client.Client.create_token)
    revoke_token = _blocking(client.Client.revoke_token)
    tokens = _blocking(client.Client.tokens)

    @property
    def closed(self) -> bool:
        async def look() -> bool:
            return self._inner.closed

        try:
            return self._connection.call(look)
        except Disconnected:
            return True

    @property
    def own_workspace(self) -> str | None:
        return self._inner.own_workspace

    def workspace(self, name: str = client.DEFAULT_WORKSPACE) -> Workspace:
        return Workspace(self._connection, self._inner.workspace(name))

    def close(self) -> None:
        """Calls that other threads have in progress raise Disconnected. Their cells run on."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect_blocking(
    socket_path: AddressLike = None, *, token: str | None = None, ssl: SSLContext | None = None
) -> Client:
    """Connect as `connect` does. Use the client in a `with` block, or `close` it."""
    connection = _Connection(client.connect(socket_path, token=token, ssl=ssl))
    return Client(connection, connection.client)
