"""Copying local files into a workspace. Small ones travel many to a call."""

import os
import posixpath
import stat
from collections.abc import Iterator

from computerd.cli.progress import Progress
from computerd.client.callbacks import PIECE_BYTES
from computerd.client.files import Files, NewEntry
from computerd.errors import ComputerdError

BATCH_ENTRIES = 500
Found = tuple[str, str, os.stat_result]  # the local path, the remote one, and what is there


async def is_directory(files: Files, path: str, *, follow: bool = True) -> bool:
    try:
        return (await files.stat(path, follow=follow)).kind == "directory"
    except ComputerdError as error:
        if error.code != "ENOENT":
            raise
        return False


def name_of_copy(path: str) -> str:
    """What a copy of `path` is called inside a directory. "." if its contents go straight in."""
    name = posixpath.basename(path.rstrip("/"))
    return "." if name in ("", "..") else name


async def put(files: Files, local: str, remote: str, progress: Progress) -> list[str]:
    """Returns what had to be skipped, and why."""
    top = os.stat(local)
    if remote.endswith("/") or await is_directory(files, remote):
        remote = posixpath.join(remote, name_of_copy(local))
    if not stat.S_ISDIR(top.st_mode):
        progress.total_bytes = top.st_size
        await _upload(files, (local, remote, top), progress)
        return []

    skipped: list[str] = []
    found = list(_scan(local, remote, skipped))
    progress.total_bytes = sum(info.st_size for _, _, info in found if stat.S_ISREG(info.st_mode))
    await files.mkdir(remote, parents=True)
    batch: list[NewEntry] = []
    size = 0
    for each in found:
        large = each[2].st_size > PIECE_BYTES and stat.S_ISREG(each[2].st_mode)
        if batch and (large or size >= PIECE_BYTES or len(batch) >= BATCH_ENTRIES):
            await files.write_many(batch)
            progress.add(size)
            batch, size = [], 0
        try:
            if large:
                await _upload(files, each, progress)
            else:
                batch.append(_entry(each))
                size += len(batch[-1].data)
        except (PermissionError, FileNotFoundError) as error:
            skipped.append(f"{each[0]}: {error.strerror}")
    await files.write_many(batch)
    return skipped


async def _upload(files: Files, found: Found, progress: Progress) -> None:
    local, remote, info = found
    mode = stat.S_IMODE(info.st_mode) if stat.S_ISREG(info.st_mode) else None
    with open(local, "rb") as file:
        await files.upload(remote, progress.counting(file), parents=True, mode=mode)


def _entry(found: Found) -> NewEntry:
    local, remote, info = found
    if stat.S_ISLNK(info.st_mode):
        return NewEntry(remote, "symlink", target=os.readlink(local))
    if stat.S_ISDIR(info.st_mode):
        return NewEntry(remote, "directory", mode=info.st_mode)
    with open(local, "rb") as file:
        return NewEntry(remote, data=file.read(), mode=info.st_mode)


def _is_utf8(name: str) -> bool:
    return name == name.encode(errors="replace").decode()


def _scan(local: str, remote: str, skipped: list[str]) -> Iterator[Found]:
    """Everything below `local`, each directory before what is in it. Links are not followed."""
    pending = [(local, remote.removesuffix("/.") or "/")]
    while pending:
        local, remote = pending.pop()
        try:
            entries = [(entry, entry.stat(follow_symlinks=False)) for entry in list(os.scandir(local))]
        except OSError as error:
            skipped.append(f"{local}: {error.strerror}")
            continue
        for entry, info in entries:
            if stat.S_IFMT(info.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                skipped.append(f"{entry.path}: not a file, directory or link")
            elif not _is_utf8(entry.name + (os.readlink(entry.path) if entry.is_symlink() else "")):
                skipped.append(f"{entry.path}: its name or target is not UTF-8")
            else:
                inside = posixpath.join(remote, entry.name)
                yield entry.path, inside, info
                if stat.S_ISDIR(info.st_mode):
                    pending.append((entry.path, inside))
