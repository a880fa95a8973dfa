"""Many entries in one call, for clients that copy whole trees."""

import contextlib
import heapq
import stat
from collections.abc import Iterable, Iterator

from computerd.store.files import content, io, nodes, paths, tree
from computerd.store.files.errors import during
from computerd.store.files.mounts import Mounts
from computerd.store.files.nodes import COLUMNS, ROW_BYTES, Node, Volume


def list_page(
    volume: Volume, path: str, after: str, max_bytes: int, *, recursive: bool
) -> tuple[list[tuple[str, Node]], bool]:
    """The entries that follow the relative path `after`, and whether more follow those."""
    with during("scandir", path):
        root = tree.directory_at(volume, path)
    end = root.subtree[1] if recursive else root.prefix + "\x01"
    directory, slash, name = (root.prefix + after).rpartition("/")
    query = f"SELECT {COLUMNS} FROM nodes WHERE (directory, name) > (?, ?) AND directory < ? ORDER BY 2, 3"
    page: list[tuple[str, Node]] = []
    last = directory + slash, name
    with contextlib.closing(volume.db.execute(query, (*last, end))) as rows:
        found: Iterable[Node] = map(Node._make, rows)
        if mounts := volume.mounts:
            stored = (node for node in found if not mounts.covers(node.directory, node.name))
            mounted = _mounted_after(volume, mounts, root.prefix, last, recursive)
            found = heapq.merge(stored, mounted, key=lambda node: (node.directory, node.name))
        for node in found:
            if max_bytes <= 0:
                return page, True
            page.append((node.path.removeprefix(root.prefix), node))
            max_bytes -= ROW_BYTES + len(node.path) + len(node.target)
    return page, False


def _mounted_after(
    volume: Volume, mounts: Mounts, root: str, last: tuple[str, str], recursive: bool
) -> Iterator[Node]:
    """The mounted nodes after `last`, ordered like rows. It skips directories that earlier pages finished."""
    pending = [root]
    while pending:
        directory = pending.pop()
        with during("scandir", directory.rstrip("/") or "/"):
            names = mounts.names(volume, directory)
            for name, _ in names:
                if (directory, name) > last and (node := nodes.find(volume, directory, name)):
                    yield node
        below = (f"{directory}{name}/" for name, has_children in names if recursive and has_children)
        pending += sorted(
            (each for each in below if each > last[0] or last[0].startswith(each)), reverse=True
        )


def read_some(volume: Volume, wanted: list[str], max_bytes: int) -> list[bytes]:
    """The first files, as long as they fit."""
    contents: list[bytes] = []
    for path in wanted:
        file = io.readable(volume, path)
        max_bytes -= file.size
        if max_bytes < 0:
            break
        with during("open", path):
            contents.append(content.read(volume, file))
    return contents


def put(
    volume: Volume, parents: bool, kind: str, mode: int, path: str = "", data: bytes = b"", target: str = ""
) -> None:
    """Create or replace one entry. A negative mode leaves the usual one."""
    if parents:
        tree.make_parents(volume, path)
    if kind == "file":
        io.write_file(volume, path, data)
    else:
        with during("lstat", path):
            existing = paths.probe(volume, path, follow=kind == "directory")
        if kind == "symlink":
            if existing is not None:
                tree.unlink(volume, path)
            tree.make_link(volume, target, path)
        elif existing is None or not existing.is_directory:
            tree.make_directory(volume, path)
    if mode >= 0 and kind != "symlink":
        with during("chmod", path):
            node = paths.lookup(volume, path)
            if stat.S_IMODE(node.mode) != mode:
                nodes.set_permissions(volume, node, mode)
