"""`copyFile` and `cp`. A copy shares its source's chunks, so it costs rows and no content."""

import posixpath
import stat
from typing import NamedTuple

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


class _Pair(NamedTuple):
    """One entry to copy. `path` and `dest` are spelled as the caller spelled them, for error messages."""

    path: str
    dest: str
    source: Node
    existing: Node | None  # what is in the copy's way


class _Child(NamedTuple):
    """An entry of a directory that is being copied."""

    name: str
    parent: _Pair
    into: Node  # the copy of its directory


def copy_file(volume: Volume, path: str, dest: str, *, exclusive: bool = False) -> Node:
    with during("copyfile", path, dest):
        source = lookup(volume, path)
        place = open_place(volume, dest, O_WRONLY | O_CREAT | (O_EXCL if exclusive else 0))
        if source.is_directory:
            raise Errno("EISDIR")
        if place.path == source.path:
            return source
        if place.node and place.node.mode != source.mode:
            nodes.set_permissions(volume, place.node, source.mode)
        return _copy_content(volume, source, place.directory, place.name, place.node)


def _copy_content(volume: Volume, source: Node, directory: str, name: str, file: Node | None = None) -> Node:
    extents = source.size // CHUNK_BYTES
    volume.work(extents)
    volume.grow(extents * ROW_BYTES)
    return content.copy(volume, source, directory, name, file)


def copy_tree(volume: Volume, path: str, dest: str, options: CopyOptions) -> None:
    with during("cp", path, dest):
        top = _look_up_pair(volume, path, dest, options)
        if top.source.is_directory and not options.recursive:
            raise _refuse("ERR_FS_EISDIR", f"{path} is a directory (not copied)", path)
        if top.existing is None:
            tree.make_parents(volume, dest)
        pending = _copy_by_path(volume, top, options)
        while pending:
            pending += _copy_child(volume, pending.pop(), options)


def _refuse(code: str, detail: str, path: str) -> FileError:
    summary, errno = _REFUSALS[code]
    return refusal(code, summary, "cp", errno, detail, path)


def _absolute(*paths: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(CWD, *paths)).lstrip("/")


def _within(outer: str, inner: str) -> bool:
    return f"{inner}/".startswith(f"{outer.rstrip('/')}/")


def _look_up_pair(volume: Volume, path: str, dest: str, options: CopyOptions) -> _Pair:
    syscall = "stat" if options.dereference else "lstat"
    with during(syscall, path):
        source = lookup(volume, path, follow=options.dereference)
    try:
        existing = lookup(volume, dest, follow=options.dereference)
    except Errno as error:
        if error.code != "ENOENT":
            raise failure(error.code, syscall, dest) from None
        return _Pair(path, dest, source, None)
    if existing.id == source.id:
        raise _refuse("ERR_FS_CP_EINVAL", "src and dest cannot be the same", dest)
    if source.is_directory and not existing.is_directory:
        detail = f"cannot overwrite non-directory {dest} with directory {path}"
        raise _refuse("ERR_FS_CP_DIR_TO_NON_DIR", detail, dest)
    if existing.is_directory and not source.is_directory:
        detail = f"cannot overwrite directory {dest} with non-directory {path}"
        raise _refuse("ERR_FS_CP_NON_DIR_TO_DIR", detail, dest)
    return _Pair(path, dest, source, existing)


def _copy_child(volume: Volume, child: _Child, options: CopyOptions) -> list[_Child]:
    """Most entries are plain files, and those are copied without resolving their paths again."""
    name, parent, into = child
    path, dest = _join(parent.path, name), _join(parent.dest, name)
    with during("copyfile", path, dest):
        source = nodes.find(volume, parent.source.prefix, name)  # anew, since the copy may have replaced it
        if source and source.kind == "file" and not into.is_mounted:
            existing = nodes.find(volume, into.prefix, name)
            if existing is None or (options.force and existing.kind == "file" and existing.id != source.id):
                if existing is not None:
                    tree.delete(volume, existing)
                _keep_times(volume, source, _copy_content(volume, source, into.prefix, name), options)
                return []
    return _copy_by_path(volume, _look_up_pair(volume, path, dest, options), options)


def _copy_by_path(volume: Volume, pair: _Pair, options: CopyOptions) -> list[_Child]:
    """Returns the entries below this one that are still to copy, the first of them last."""
    path, dest, source, existing = pair
    if source.is_directory:
        with during("mkdir", dest):
            made = existing or tree.add_directory(volume, dest, stat.S_IMODE(source.mode))
        if _within(source.path, made.path):
            raise _refuse("ERR_FS_CP_EINVAL", f"cannot copy {path} to a subdirectory of self {dest}", dest)
        below = [] if options.shallow else reversed(nodes.children(volume, source))
        return [_Child(child.name, pair, made) for child in below]
    if source.is_link:
        _copy_link(volume, pair, options)
    elif existing is None or options.force:
        if existing is not None:
            tree.unlink(volume, dest)
        _keep_times(volume, source, copy_file(volume, path, dest), options)
    elif options.error_on_exist:
        raise _refuse("ERR_FS_CP_EEXIST", f"{dest} already exists", dest)
    return []


def _keep_times(volume: Volume, source: Node, copy: Node, options: CopyOptions) -> None:
    if options.preserve_timestamps:
        nodes.set_times(volume, copy, source.accessed_ms, source.modified_ms)


def _join(directory: str, name: str) -> str:
    return f"{directory.removesuffix('/')}/{name}".removeprefix("./")


def _copy_link(volume: Volume, pair: _Pair, options: CopyOptions) -> None:
    path, dest, source, existing = pair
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
