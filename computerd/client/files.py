"""A workspace's files. A path is absolute, or relative to /workspace.

A failure is a ComputerdError whose `code` is the POSIX name, such as "ENOENT".
"""

import builtins
import io
import os
import sys
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal

from computerd.client.callbacks import PIECE_BYTES, FileStream
from computerd.client.link import Link, Route, require_text
from computerd.rpc import Fields

Kind = Literal["file", "directory", "symlink"]
StrPath = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class FileEntry:
    path: str
    kind: Kind
    size: int
    mode: int  # permission bits
    modified_at: float  # seconds since 1970
    target: str | None  # of a symbolic link

    @classmethod
    def read(cls, entry: Fields) -> "FileEntry":
        fields = (entry[name] for name in ("path", "kind", "size", "mode", "modifiedAt"))
        return cls(*fields, target=entry.get("target") or None)  # type: ignore[misc]


@dataclass(frozen=True, slots=True)
class NewEntry:
    path: StrPath
    kind: Kind = "file"
    data: bytes = b""
    target: str = ""  # of a symbolic link
    mode: int | None = None


def _text(path: StrPath) -> str:
    return require_text(os.fspath(path), "path")


def _mode(mode: int | None) -> int:
    return -1 if mode is None else mode & 0o7777


def _pruned_folder(path: str, prune: Collection[str]) -> str:
    """The outermost directory above `path` that has one of those names, or else empty text."""
    names = path.split("/")[:-1]
    return next(("/".join(names[: at + 1]) for at, name in enumerate(names) if name in prune), "")


class Files:
    def __init__(self, link: Link, route: Route) -> None:
        self._link = link
        self._route = route

    async def _call(self, method: str, **params: Any) -> Fields:
        return await self._link.call(self._route, method, **params)

    async def read_file(self, path: StrPath) -> bytes:
        if contents := await self.read_some([path]):
            return contents[0]
        buffer = io.BytesIO()
        await self.download(path, buffer)
        return buffer.getvalue()

    async def write_file(
        self,
        path: StrPath,
        data: bytes | bytearray | memoryview | str,
        *,
        parents: bool = False,
        mode: int | None = None,
    ) -> None:
        """Create or replace a file. Text is written as UTF-8. `parents` makes missing directories."""
        if not isinstance(data, bytes):
            data = data.encode() if isinstance(data, str) else memoryview(data).tobytes()
        if len(data) > PIECE_BYTES:
            await self.upload(path, io.BytesIO(data), parents=parents, mode=mode)
        else:
            await self.write_many([NewEntry(path, data=data, mode=mode)], parents=parents)

    async def download(self, path: StrPath, file: BinaryIO) -> None:
        """Stream a file of any size into `file`, as it was when the call began."""
        await self._call("download", path=_text(path), sink=FileStream(file, "computer.ByteSink"))

    async def upload(
        self, path: StrPath, file: BinaryIO, *, parents: bool = False, mode: int | None = None
    ) -> None:
        """Stream the rest of `file` in. The path changes only when all of it has arrived."""
        source = FileStream(file, "computer.ByteSource")
        await self._call("upload", path=_text(path), source=source, parents=parents, mode=_mode(mode))

    async def read_some(self, paths: Iterable[StrPath]) -> Sequence[bytes]:
        """The contents of as many of the first files as fit in 1 MiB, which may be none."""
        contents: Sequence[bytes] = (await self._call("read", paths=[*map(_text, paths)]))["contents"]
        return contents

    async def write_many(self, entries: Iterable[NewEntry], *, parents: bool = False) -> None:
        """Create or replace up to 10,000 small entries: all of them, or none."""
        fields = [
            {
                "path": _text(entry.path),
                "kind": entry.kind,
                "data": entry.data,
                "target": _text(entry.target),
                "mode": _mode(entry.mode),
            }
            for entry in entries
        ]
        await self._call("write", entries=fields, parents=parents)

    async def splice(self, path: StrPath, start: int, end: int, data: bytes, *, sha256: bytes) -> None:
        """Replace the bytes from `start` up to `end`. It is "ESTALE" unless the file has that digest."""
        await self._call("splice", path=_text(path), sha256=sha256, start=start, end=end, data=data)

    async def stat(self, path: StrPath, *, follow: bool = True) -> FileEntry:
        """The entry has the real path."""
        return FileEntry.read((await self._call("stat", path=_text(path), follow=follow))["entry"])

    async def walk(
        self, path: StrPath = ".", *, recursive: bool = True, prune: Collection[str] = ()
    ) -> AsyncIterator[FileEntry]:
        """What is in a directory, with paths from there, fetched a page at a time. Links are not followed.

        A directory with a name in `prune` is listed, but what is in it is not.
        """
        after = ""
        while True:
            page = await self._call("list", path=_text(path), recursive=recursive, after=after)
            for entry in page["entries"]:
                if not (prune and _pruned_folder(entry["path"], prune)):
                    yield FileEntry.read(entry)
            if not (after := page.get("next", "")):
                return
            if folder := _pruned_folder(after, prune):  # pages go in the order of directories' paths
                after = max(after, f"{folder}/{chr(sys.maxunicode)}/")

    async def list(self, path: StrPath = ".", *, recursive: bool = False) -> builtins.list[FileEntry]:
        return [entry async for entry in self.walk(path, recursive=recursive)]

    async def mkdir(self, path: StrPath, *, parents: bool = False) -> None:
        await self._call("mkdir", path=_text(path), parents=parents)

    async def symlink(self, target: StrPath, path: StrPath) -> None:
        """Replaces anything at `path` but a directory."""
        await self.write_many([NewEntry(path, "symlink", target=_text(target))])

    async def remove(self, path: StrPath, *, recursive: bool = False, force: bool = False) -> None:
        await self._call("remove", path=_text(path), recursive=recursive, force=force)

    async def rename(self, path: StrPath, dest: StrPath) -> None:
        await self._call("rename", path=_text(path), dest=_text(dest))
