"""Copying files out of a workspace, whose names and links were chosen by untrusted code.

Below the directory that the user named, nothing is opened by path: each name is opened in its
parent's descriptor without following links, and each file is written aside and renamed into place.
"""

import contextlib
import errno
import os
import posixpath
import secrets
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO, cast

from computerd.cli.common import Failure
from computerd.cli.fs_put import BATCH_ENTRIES, name_of_copy
from computerd.cli.output import ByteOutput
from computerd.cli.progress import Progress
from computerd.client.files import FileEntry, Files
from computerd.errors import ComputerdError

DIRECTORY = os.O_RDONLY | os.O_DIRECTORY


async def to_stdout(files: Files, path: str) -> None:
    stdout = ByteOutput(sys.stdout)
    try:
        await files.download(path, cast(BinaryIO, stdout))
    except ComputerdError as error:
        raise stdout.error or error from None  # `| head` is no failure of the copy
    stdout.write(b"")


class _Target:
    """A local directory that nothing can be written out of."""

    def __init__(self, path: str) -> None:
        self._path = path

    @contextlib.contextmanager
    def _parent(self, relative: str) -> Iterator[tuple[int, str]]:
        *above, name = names = relative.split("/")
        if not {"", ".", ".."}.isdisjoint(names):
            raise Failure(f"the workspace holds an unsafe path: {relative!r}")
        descriptor = os.open(self._path, DIRECTORY)
        try:
            for each in above:
                outer, descriptor = descriptor, os.open(each, DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(outer)
            yield descriptor, name
        except OSError as error:
            raise Failure(f"{os.path.join(self._path, relative)!r}: {error.strerror}") from None
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _aside(self, relative: str) -> Iterator[tuple[int, str]]:
        """Gives a temporary name. What the block creates there replaces `relative`, unless it raises."""
        with self._parent(relative) as (parent, name):
            partial = f".{secrets.token_hex(8)}.partial"
            try:
                yield parent, partial
                os.replace(partial, name, src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.unlink(partial, dir_fd=parent)
                raise

    def directory(self, relative: str, mode: int) -> None:
        with self._parent(relative) as (parent, name):
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, mode & 0o777 | 0o700, dir_fd=parent)
            if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
                raise OSError(errno.ENOTDIR, "a file or a symbolic link is where a directory should go")

    def link(self, relative: str, target: str) -> None:
        with self._aside(relative) as (parent, partial):
            os.symlink(target, partial, dir_fd=parent)

    @contextlib.contextmanager
    def file(self, relative: str, mode: int) -> Iterator[BinaryIO]:
        with self._aside(relative) as (parent, partial):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(partial, flags, mode & 0o777, dir_fd=parent), "wb") as file:
                yield file


async def get(files: Files, remote: str, local: str, progress: Progress) -> None:
    top = await files.stat(remote)
    progress.total_bytes = top.size
    if local.endswith("/") or os.path.isdir(local):
        directory, name = local, name_of_copy(remote)
    elif top.kind == "file" and os.path.exists(local) and not os.path.isfile(local):
        with open(local, "wb") as device:  # such as /dev/null, which a rename would replace
            await files.download(top.path, progress.counting(device))
        return
    else:
        directory, name = os.path.split(local)
    os.makedirs(directory or ".", exist_ok=True)
    target = _Target(directory or ".")
    if top.kind == "file":
        with target.file(name, top.mode) as file:
            await files.download(top.path, progress.counting(file))
    elif name == ".":
        await _get_tree(files, top.path, target, "", progress)
    else:
        target.directory(name, top.mode)
        await _get_tree(files, top.path, target, f"{name}/", progress)


async def _get_tree(files: Files, remote: str, target: _Target, prefix: str, progress: Progress) -> None:
    wanted: list[FileEntry] = []
    async for entry in files.walk(remote):
        if entry.kind == "directory":
            target.directory(prefix + entry.path, entry.mode)
        elif entry.target:
            target.link(prefix + entry.path, entry.target)
        else:
            wanted.append(entry)
    progress.total_bytes = sum(entry.size for entry in wanted)
    done = 0
    while batch := wanted[done : done + BATCH_ENTRIES]:
        contents = await files.read_some(posixpath.join(remote, entry.path) for entry in batch)
        for entry, data in zip(batch, contents, strict=False):
            with target.file(prefix + entry.path, entry.mode) as file:
                progress.counting(file).write(data)
        if not contents:  # the first is a large one
            with target.file(prefix + batch[0].path, batch[0].mode) as file:
                await files.download(posixpath.join(remote, batch[0].path), progress.counting(file))
        done += len(contents) or 1
