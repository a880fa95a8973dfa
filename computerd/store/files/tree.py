"""Making, removing, moving and listing names. Checks come in Linux's order, so codes match Node's."""

import posixpath
import re
import secrets
import stat
import string
from collections import deque
from collections.abc import Iterator

from computerd.store.files import content, nodes
from computerd.store.files.errors import Errno, during, failure, refusal
from computerd.store.files.io import UMASK
from computerd.store.files.nodes import BELOW, DIRECTORY_SIZE, MAX_PATH_BYTES, Node, Volume
from computerd.store.files.paths import CWD, Place, check_length, locate, lookup, probe
from computerd.store.hurried import leave_loop

PERMANENT = ("/", CWD)  # cannot be removed or renamed


def add_directory(volume: Volume, path: str, permissions: int) -> Node:
    place = locate(volume, path, follow=False)
    if place.node is not None:
        raise Errno("EEXIST")
    return nodes.insert(volume, place.directory, place.name, stat.S_IFDIR | permissions, DIRECTORY_SIZE)


def make_directory(volume: Volume, path: str, mode: int = 0o777) -> None:
    with during("mkdir", path):
        add_directory(volume, path, mode & 0o1777 & ~UMASK)


def make_directories(volume: Volume, path: str, mode: int = 0o777) -> str | None:
    """Returns the first directory that had to be made, if any."""
    first = None
    with during("mkdir", path):
        check_length(path)
        if (found := probe(volume, path)) is not None and found.is_directory:
            return None
        above = [path[: slash.start()] for slash in re.finditer(r"/(?=[^/])", path) if slash.start()]
        for each in (*above, path):
            if locate(volume, each, follow=False).node is None:
                add_directory(volume, each, mode & 0o1777 & ~UMASK)
                first = first or each
            elif each != path and _dangles(volume, each):
                raise failure("ENOTDIR", "mkdir", each)
            elif not lookup(volume, each).is_directory:
                raise Errno("EEXIST" if each == path else "ENOTDIR")
    return first


def make_parents(volume: Volume, path: str) -> None:
    make_directories(volume, posixpath.dirname(path.rstrip("/")) or ".")


def _dangles(volume: Volume, path: str) -> bool:
    try:
        lookup(volume, path)
    except Errno as error:
        return error.code == "ENOENT"
    return False


def make_temporary_directory(volume: Volume, prefix: str) -> str:
    path = prefix + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(6))
    with during("mkdtemp", path):
        add_directory(volume, path, 0o700)
    return path


def make_link(volume: Volume, target: str, path: str) -> None:
    with during("symlink", target, path):
        check_length(target)
        place = locate(volume, path, follow=False)
        if place.node is not None:
            raise Errno("EEXIST")
        if place.slash:
            raise Errno("ENOENT")
        size = len(target.encode())
        nodes.insert(volume, place.directory, place.name, stat.S_IFLNK | 0o777, size, target=target)


def read_link(volume: Volume, path: str) -> str:
    with during("readlink", path):
        node = lookup(volume, path, follow=False)
        if not node.is_link:
            raise Errno("EINVAL")
        return node.target


def _require_movable(volume: Volume, node: Node) -> None:
    if node.path in PERMANENT or (volume.mounts and volume.mounts.leads_to_point(node.directory, node.name)):
        raise Errno("EBUSY")


def _to_remove(volume: Volume, place: Place) -> Node:
    """The node to remove. Like Linux, this refuses a read-only directory before it looks for the name."""
    if not place.dots and nodes.mount_of(volume, place.directory):
        raise Errno("EROFS")
    return place.existing()


def delete(volume: Volume, node: Node) -> None:
    """Delete the node and everything below it. Files that the caller has open become orphans instead."""
    _require_movable(volume, node)
    for identity in volume.open_files:
        nodes.orphan_if_within(volume, identity, node)
    if node.is_directory:
        content.delete(volume, BELOW, *node.subtree)
    content.delete(volume, "id = ? AND directory IS NOT NULL", node.id)
    nodes.touch_directory(volume, node.directory)


def unlink(volume: Volume, path: str) -> None:
    with during("unlink", path):
        node = _to_remove(volume, locate(volume, path, follow=False))
        if node.is_directory:
            raise Errno("EISDIR")
        delete(volume, node)


def remove_directory(volume: Volume, path: str, *, recursive: bool = False) -> None:
    with during("rmdir", path):
        place = locate(volume, path, follow=False)
        if place.dots:
            raise Errno({".": "EINVAL", "..": "ENOTEMPTY", "/": "EBUSY"}[place.dots])
        node = _to_remove(volume, place)
        if not node.is_directory:
            raise Errno("ENOTDIR")
        if not recursive and nodes.has_children(volume, node):
            raise Errno("ENOTEMPTY")
        delete(volume, node)


def remove(volume: Volume, path: str, *, recursive: bool, force: bool) -> None:
    try:
        node = lookup(volume, path, follow=False)
    except Errno as error:
        if force and error.code == "ENOENT":
            return
        raise failure(error.code, "lstat", path) from None
    if not node.is_directory:
        unlink(volume, path)
    elif recursive:
        remove_directory(volume, path, recursive=True)
    else:
        raise refusal("ERR_FS_EISDIR", "Path is a directory", "rm", "EISDIR", "is a directory", path)


def rename(volume: Volume, path: str, dest: str) -> None:
    with during("rename", path, dest):
        old, new = locate(volume, path, follow=False), locate(volume, dest, follow=False)
        if _mount_of(volume, old) != _mount_of(volume, new):
            raise Errno("EXDEV")
        if old.dots or new.dots:
            raise Errno("EBUSY")
        node = _to_remove(volume, old)
        if new.node is not None and node.directory.startswith(new.node.prefix):
            raise Errno("ENOTEMPTY")
        if new.slash and not node.is_directory:
            raise Errno("ENOTDIR")
        if new.path == node.path:
            return
        if new.directory.startswith(node.prefix):
            raise Errno("EINVAL")
        if new.node is not None:
            _check_replaceable(volume, node, new.node)
            delete(volume, new.node)
        _require_movable(volume, node)
        move(volume, node, new.directory, new.name)
        nodes.touch_directory(volume, node.directory)


def _mount_of(volume: Volume, place: Place) -> str | None:
    return nodes.mount_of(volume, place.path.rstrip("/") + "/" if place.dots else place.directory)


def _check_replaceable(volume: Volume, node: Node, replaced: Node) -> None:
    if node.is_directory != replaced.is_directory:
        raise Errno("ENOTDIR" if node.is_directory else "EISDIR")
    _require_movable(volume, node)
    if nodes.has_children(volume, replaced):
        raise Errno("ENOTEMPTY")


def move(volume: Volume, node: Node, directory: str, name: str) -> None:
    """Move the node, with all below it, to a name that is free."""
    nodes.prepare_place(volume, directory, name)
    path, count, longest = directory + name, 0, 0
    if node.is_directory:
        leave_loop(volume.db)
        path_bytes = "length(CAST(directory || name AS BLOB))"
        query = f"SELECT count(*), ifnull(max({path_bytes}), 0) FROM nodes WHERE {BELOW}"
        count, longest = volume.db.execute(query, node.subtree).fetchone()
    old_bytes, new_bytes = len(node.prefix.encode()) - 1, len(path.encode())
    if max(new_bytes, longest - old_bytes + new_bytes) > MAX_PATH_BYTES:
        raise Errno("ENAMETOOLONG")
    if count:
        volume.grow(2 * count * (new_bytes - old_bytes))
        statement = f"UPDATE OR FAIL nodes SET directory = ? || substr(directory, ?) WHERE {BELOW}"
        volume.db.execute(statement, (path, len(node.prefix), *node.subtree))
    statement = "UPDATE OR FAIL nodes SET directory = ?, name = ?, changed_ms = ? WHERE id = ?"
    volume.db.execute(statement, (directory, name, volume.now_ms, node.id))
    nodes.touch_directory(volume, directory)


def directory_at(volume: Volume, path: str) -> Node:
    node = lookup(volume, path)
    if not node.is_directory:
        raise Errno("ENOTDIR")
    return node


def walk(volume: Volume, path: str, *, recursive: bool, follow: bool) -> Iterator[tuple[str, Node]]:
    """What is below `path`, a level at a time, each with its path from there."""
    pending = deque([("", directory_at(volume, path))])
    while pending:
        above, directory = pending.popleft()
        for child in nodes.children(volume, directory):
            relative = above + child.name
            yield relative, child
            if recursive:
                # By the whole path, so that a cycle of links ends where resolving it would.
                inner = probe(volume, posixpath.join(path, relative)) if follow and child.is_link else child
                if inner is not None and inner.is_directory:
                    pending.append((relative + "/", inner))
