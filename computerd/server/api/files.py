"""The `Files` capability. Its work goes straight to the database, past the queue of evals."""

import asyncio
import contextlib
import functools
import itertools
import secrets
import sqlite3
import stat
import time
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.ownership import NotHere
from computerd.rpc import Capability, Fields
from computerd.rpc.structs import Rows
from computerd.server.access import WorkspaceAccess
from computerd.server.api import pieces
from computerd.server.api.service import PIECE_BYTES, SMALL_ANSWER_BYTES, WorkspaceBound
from computerd.session.workspace import Workspace
from computerd.store.files import batches, mounts, paths, splice, transfers, tree
from computerd.store.files.errors import FileError, during
from computerd.store.files.nodes import Node, Volume

T = TypeVar("T")
MAX_BATCH = 10_000  # entries in one read or write
KINDS = ("file", "directory", "symlink")


def _run(
    access: WorkspaceAccess,
    work: Callable[[Volume], T],
    *,
    writes: bool = False,
    durable: bool = True,
    held: Workspace | None = None,
) -> "asyncio.Future[T]":
    workspace, folders = held or access.open(), access.workspaces.config.mounts

    def on_volume(db: sqlite3.Connection) -> T:
        free_bytes = workspace.free_bytes
        volume = Volume(db, time.time() * 1000, free_bytes)
        try:
            result = mounts.run(volume, folders, work)
        except FileError as error:
            if error.code == "ENOSPC":
                limit = workspace.limits.max_workspace_bytes
                raise ComputerdError("full", f"{error.message}: max_workspace_bytes is {limit}") from None
            raise ComputerdError(error.code, error.message) from None
        # The file is measured once a batch: until then, the work that follows must count this growth.
        workspace.database.used_bytes += free_bytes - volume.free_bytes
        return result

    return workspace.database.run(on_volume, writes=writes, durable=durable)


def _check(*texts: str) -> None:
    if any("\0" in text for text in texts):
        raise ComputerdError("invalid", "a path cannot hold a null byte")


def _check_batch(size: int) -> None:
    if size > MAX_BATCH:
        raise ComputerdError("invalid", f"one call takes at most {MAX_BATCH} entries")


def _entry(path: str, node: Node) -> Fields:
    return {
        "path": path,
        "kind": node.kind,
        "size": node.size,
        "mode": stat.S_IMODE(node.mode),
        "modifiedAt": node.modified_ms / 1000,
        "target": node.target,
    }


class _Transfer:
    """A detached file, in a workspace that may be deleted or closed between any two steps."""

    def __init__(self, access: WorkspaceAccess, workspace: Workspace) -> None:
        self._access = access
        self._workspace = workspace
        self._token = secrets.token_hex(16)
        # In a cluster, a small commit goes through PostgreSQL.
        self.least_piece_bytes = PIECE_BYTES if workspace.database.is_replicated else 0

    @property
    def _still_open(self) -> bool:
        return (
            bool(self._workspace.actor.errands)
            or self._access.workspaces.open.get(self._access.name) is self._workspace
        )

    def step(self, work: Callable[..., T], *args: Any, writes: bool = True) -> "asyncio.Future[T]":
        if not self._still_open:
            if self._workspace.lease.is_leaving or not self._workspace.lease.is_held:
                raise NotHere(self._access.name)
            raise ComputerdError("notFound", "the workspace was deleted or closed during the copy")
        return _run(
            self._access,
            lambda volume: work(volume, self._token, *args),
            writes=writes,
            durable=writes,
            held=self._workspace,
        )

    def discard(self) -> None:
        """Waits for nothing, as it may run under cancellation. What this misses, the next opening sweeps."""
        if self._still_open:
            self.step(transfers.discard).cancel()


@contextlib.contextmanager
def _transfer(access: WorkspaceAccess) -> Iterator[_Transfer]:
    with access.holding() as workspace:
        transfer = _Transfer(access, workspace)
        try:
            yield transfer
        finally:
            transfer.discard()


class FilesService(WorkspaceBound):
    interface = "computer.Files"
    prompt: ClassVar = {
        **dict.fromkeys(("read", "list"), PIECE_BYTES),
        **dict.fromkeys(("stat", "write", "splice", "mkdir", "remove", "rename"), SMALL_ANSWER_BYTES),
    }

    def _change(self, work: Callable[[Volume], object]) -> "asyncio.Future[None]":
        def change(volume: Volume) -> None:
            work(volume)

        self._access.require_writable()
        return _run(self._access, change, writes=True)

    @rpc.method
    def stat_context(self, follow: bool, path: str = "") -> "asyncio.Future[Fields]":
        def look(volume: Volume) -> Fields:
            with during("stat" if follow else "lstat", path):
                node = paths.lookup(volume, path, follow=follow)
            return {"entry": _entry(node.path, node)}

        _check(path)
        return _run(self._access, look)

    @rpc.method
    def list_context(self, recursive: bool, path: str = "", after: str = "") -> "asyncio.Future[Fields]":
        def look(volume: Volume) -> Fields:
            page, more = batches.list_page(volume, path, after, PIECE_BYTES, recursive=recursive)
            return {"entries": Rows(page, lambda each: _entry(*each)), "next": page[-1][0] if more else ""}

        _check(path, after)
        return _run(self._access, look)

    @rpc.method
    def read_context(self, paths: list[str] | None = None) -> "asyncio.Future[Fields]":
        wanted = paths or []
        _check_batch(len(wanted))
        _check(*wanted)
        return _run(self._access, lambda volume: {"contents": batches.read_some(volume, wanted, PIECE_BYTES)})

    @rpc.method
    def write_context(self, parents: bool, entries: list[Fields] | None = None) -> "asyncio.Future[None]":
        wanted = entries or []
        _check_batch(len(wanted))
        for entry in wanted:
            _check(entry.get("path", ""), entry.get("target", ""))
            if entry["kind"] not in KINDS:
                raise ComputerdError("invalid", "an entry is of an unknown kind")

        def write(volume: Volume) -> None:
            for entry in wanted:
                batches.put(volume, parents, **entry)

        return self._change(write)

    @rpc.method
    def splice_context(
        self, start: int, end: int, path: str = "", sha256: bytes = b"", data: bytes = b""
    ) -> "asyncio.Future[None]":
        _check(path)
        return self._change(lambda volume: splice.splice(volume, path, sha256, start, end, data))

    @rpc.method
    def mkdir_context(self, parents: bool, path: str = "") -> "asyncio.Future[None]":
        _check(path)
        make = tree.make_directories if parents else tree.make_directory
        return self._change(lambda volume: make(volume, path))

    @rpc.method
    def remove_context(self, recursive: bool, force: bool, path: str = "") -> "asyncio.Future[None]":
        _check(path)
        return self._change(lambda volume: tree.remove(volume, path, recursive=recursive, force=force))

    @rpc.method
    def rename_context(self, path: str = "", dest: str = "") -> "asyncio.Future[None]":
        _check(path, dest)
        return self._change(lambda volume: tree.rename(volume, path, dest))

    # These two answer with a task, so that they stop when the call is cancelled or its client goes.

    @rpc.method
    def download_context(self, path: str = "", sink: Capability = None) -> "asyncio.Task[None]":
        access, fence = self._access, self._access.fence()

        async def download() -> None:
            # A small file needs no detached copy, and so no write.
            reading = _run(access, lambda volume: batches.read_some(volume, [path], PIECE_BYTES))
            with access.owing(PIECE_BYTES):
                small = await reading
            if small:
                if fence:
                    await fence()
                await pieces.ask(sink, "write", {"data": small.pop()})
                return
            with _transfer(access) as transfer:
                mounted = await transfer.step(transfers.start_download, path)
                offsets = itertools.count(0, PIECE_BYTES)

                def read() -> "asyncio.Future[bytes]":
                    return transfer.step(
                        transfers.read_download, path, next(offsets), PIECE_BYTES, mounted, writes=False
                    )

                await pieces.send(access, sink, read)

        _check(path)
        return self.tasks.spawn(download())

    @rpc.method
    def upload_context(
        self, parents: bool, mode: int, path: str = "", source: Capability = None
    ) -> "asyncio.Task[None]":
        async def upload() -> None:
            with _transfer(self._access) as transfer:
                await transfer.step(transfers.start_upload, path, parents)
                extend = functools.partial(transfer.step, transfers.extend_upload, path)
                await pieces.receive(self._access, source, extend, transfer.least_piece_bytes)
                await transfer.step(transfers.finish_upload, path, parents, mode)

        _check(path)
        self._access.require_writable()
        return self.tasks.spawn(upload())
