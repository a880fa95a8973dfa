"""`copyFile` and `cp`. A copy shares its source's chunks, so it costs rows and no content."""

import posixpath
import stat

import msgspec

from computerd.store.chunks import CHUNK_BYTES
from computerd.store.files import content, nodes, tree
from computerd.store.files.errors import Errno, FileError, during, failure, refusal
from computerd.store.files.io import O_CREAT, O_EXCL, O_WRONLY, open_place
from computerd.store.files.nodes import ROW_BYTES, Node, Volume
from computerd.store.files.paths import CWD, lookup, probe

_REFUSALS = {
    "ERR_FS_CP_EINVAL": ("Invalid src or dest", "EINVAL"),
    "ERR_FS_CP_EEXIST": ("Target already exists", "EEXIST"),
    "ERR_FS_CP_DIR_TO_NON_DIR": ("Cannot overwrite non-directory with directory", "EISDIR"),
    "ERR_FS_CP_NON_DIR_TO_DIR": ("Cannot overwrite directory with non-directory", "ENOTDIR"),
    "ERR_FS_CP_SYMLINK_TO_SUBDIRECTORY": ("Cannot overwrite symlink in subdirectory of self", "EINVAL"),
    "ERR_FS_EISDIR": ("Path is a directory", "EISDIR"),
}


class CopyOptions(msgspec.Struct, frozen=True, rename="camel"):
    recursive: bool = False
    force: bool = True
    error_on_exist: bool = False
    dereference: bool = False
    preserve_timestamps: bool = False
    verbatim_symlinks: bool = False
    shallow: bool = False  # make a directory but leave it empty: the guest's filter picks what goes in


def copy_file(volume: Volume, path: str, dest: str, *, exclusive: bool = False) -> Node:
    with during("copyfile", path, dest):
        source = lookup(volume, path)
        place = open_place(volume, dest, O_WRONLY | O_CREAT | (O_EXCL if exclusive else 0))
        if source.is_directory:
            raise Errno("EISDIR")
        if place.path == source.path:
            return source
        volume.work(source.size // CHUNK_BYTES)
        volume.grow(source.size // CHUNK_BYTES * ROW_BYTES)
        file = place.node or nodes.insert(volume, place.directory, place.name, source.mode, 0)
        if file.mode != source.mode:
            nodes.set_permissions(volume, file, source.mode)
        return content.copy(volume, source, file)


def copy_tree(volume: Volume, path: str, dest: str, options: CopyOptions) -> None:
    with during("cp", path, dest):
        source, existing = _check_pair(volume, path, dest, options)
        if source.is_directory and not options.recursive:
            raise _refuse("ERR_FS_EISDIR", f"{path} is a directory (not copied)", path)
        if existing is None:
            tree.make_parents(volume, dest)
        pending = _copy_one(volume, path, dest, source, existing, options)
        while pending:
            path, dest = pending.pop()
            pending += _copy_one(volume, path, dest, *_check_pair(volume, path, dest, options), options)


def _refuse(code: str, detail: str, path: str) -> FileError:
    summary, errno = _REFUSALS[code]
    return refusal(code, summary, "cp", errno, detail, path)


def _absolute(*paths: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(CWD, *paths)).lstrip("/")


def _within(outer: str, inner: str) -> bool:
    return f"{inner}/".startswith(f"{outer.rstrip('/')}/")


def _check_pair(volume: Volume, path: str, dest: str, options: CopyOptions) -> tuple[Node, Node | None]:
    """The source, and what is in the copy's way."""
    syscall = "stat" if options.dereference else "lstat"
    with during(syscall, path):
        source = lookup(volume, path, follow=options.dereference)
    try:
        existing = lookup(volume, dest, follow=options.dereference)
    except Errno as error:
        if error.code != "ENOENT":
            raise failure(error.code, syscall, dest) from None
        return source, None
    if existing.id == source.id:
        raise _refuse("ERR_FS_CP_EINVAL", "src and dest cannot be the same", dest)
    if source.is_directory and not existing.is_directory:
        detail = f"cannot overwrite non-directory {dest} with directory {path}"
        raise _refuse("ERR_FS_CP_DIR_TO_NON_DIR", detail, dest)
    if existing.is_directory and not source.is_directory:
        detail = f"cannot overwrite directory {dest} with non-directory {path}"
        raise _refuse("ERR_FS_CP_NON_DIR_TO_DIR", detail, dest)
    return source, existing


def _copy_one(
    volume: Volume, path: str, dest: str, source: Node, existing: Node | None, options: CopyOptions
) -> list[tuple[str, str]]:
    """Returns the pairs below this one that are still to copy."""
    if source.is_directory:
        with during("mkdir", dest):
            made = existing or tree.add_directory(volume, dest, stat.S_IMODE(source.mode))
        if _within(source.path, made.path):
            raise _refuse("ERR_FS_CP_EINVAL", f"cannot copy {path} to a subdirectory of self {dest}", dest)
        below = [] if options.shallow else reversed(nodes.children(volume, source))
        return [(_join(path, child.name), _join(dest, child.name)) for child in below]
    if source.is_link:
        _copy_link(volume, path, dest, source, existing, options)
    elif existing is None or options.force:
        if existing is not None:
            tree.unlink(volume, dest)
        file = copy_file(volume, path, dest)
        if options.preserve_timestamps:
            nodes.set_times(volume, file, source.accessed_ms, source.modified_ms)
    elif options.error_on_exist:
        raise _refuse("ERR_FS_CP_EEXIST", f"{dest} already exists", dest)
    return []


def _join(directory: str, name: str) -> str:
    return posixpath.join(directory, name).removeprefix("./")


def _copy_link(
    volume: Volume, path: str, dest: str, source: Node, existing: Node | None, options: CopyOptions
) -> None:
    target = source.target
    if not options.verbatim_symlinks and not target.startswith("/"):
        target = _absolute(posixpath.dirname(path), target)
    if existing is not None and existing.is_link:
        new, old = _absolute(target), _absolute(posixpath.dirname(dest), existing.target)
        pointee = probe(volume, path)
        if pointee is not None and pointee.is_directory:
            if _within(new, old):
                raise _refuse(
                    "ERR_FS_CP_EINVAL", f"cannot copy {target} to a subdirectory of self {old}", dest
                )
            if _within(old, new):
                raise _refuse(
                    "ERR_FS_CP_SYMLINK_TO_SUBDIRECTORY", f"cannot overwrite {old} with {target}", dest
                )
        tree.unlink(volume, dest)
    tree.make_link(volume, target, dest)
