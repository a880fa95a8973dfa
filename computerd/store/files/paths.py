"""Path resolution, as Linux does it: `..` and symbolic links are taken in the order they come."""

from typing import NamedTuple

from computerd.store.files.errors import Errno
from computerd.store.files.nodes import MAX_NAME_BYTES, MAX_PATH_BYTES, Node, Volume, find, key_of

CWD = "/workspace"
MAX_LINKS = 40


class Place(NamedTuple):
    """Where a path leads: a name in a directory that exists, and what has that name, if anything."""

    directory: str
    name: str
    node: Node | None
    slash: bool  # the path ended in "/", so it must name a directory
    dots: str = ""  # ".", ".." or "/", if it ended in that and not in a name

    @property
    def path(self) -> str:
        return self.directory + self.name

    def existing(self) -> Node:
        if self.node is None:
            raise Errno("ENOENT")
        if self.slash and not self.node.is_directory:
            raise Errno("ENOTDIR")
        return self.node


def check_length(path: str) -> None:
    if not path:
        raise Errno("ENOENT")
    if len(path.encode()) > MAX_PATH_BYTES:
        raise Errno("ENAMETOOLONG")


def locate(volume: Volume, path: str, *, follow: bool, creating: bool = False) -> Place:
    """`follow` says whether to go through a link that is the last name.

    `creating` a file stops at a last name with a slash after it, since that cannot be one.
    """
    check_length(path)
    if path[0] != "/":
        path = f"{CWD}/{path.removeprefix('./')}"
    # Most paths are real paths already. One that is not, with "." or a link in it, is not a key.
    directory, _, name = path.rpartition("/")
    if name not in ("", ".", "..") and "//" not in path:
        directory += "/"
        node = find(volume, directory, name)
        if node is not None and not (follow and node.is_link):
            return Place(directory, name, node, slash=False)
        if node is None and len(name.encode()) <= MAX_NAME_BYTES:
            parent = find(volume, *key_of(directory))
            if parent is not None and parent.is_directory:
                return Place(directory, name, None, slash=False)
    return _walk(volume, path, follow, creating)


def lookup(volume: Volume, path: str, *, follow: bool = True) -> Node:
    return locate(volume, path, follow=follow or path.endswith("/")).existing()


def probe(volume: Volume, path: str, *, follow: bool = True) -> Node | None:
    """Like `lookup`, but None wherever the path leads to nothing."""
    try:
        return lookup(volume, path, follow=follow)
    except Errno as error:
        if error.code in ("E2BIG", "EIO"):  # these say nothing of the path
            raise
        return None


def _names_reversed(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name]


def _walk(volume: Volume, path: str, follow: bool, creating: bool) -> Place:
    directory, name, links, slash = "/", "/", 0, path.endswith("/")
    pending = _names_reversed(path)
    while pending:
        name = pending.pop()
        if name in (".", ".."):
            volume.work()
            if name == "..":
                directory = key_of(directory)[0] or "/"
            continue
        if len(name.encode()) > MAX_NAME_BYTES:
            raise Errno("ENAMETOOLONG")
        node = find(volume, directory, name)
        if node is not None and node.is_link and (pending or (follow and not (creating and slash))):
            links += 1
            if links > MAX_LINKS:
                raise Errno("ELOOP")
            slash = slash or (not pending and node.target.endswith("/"))
            pending += _names_reversed(node.target)
            if node.target[0] == "/":
                directory = name = "/"
        elif not pending:
            return Place(directory, name, node, slash)
        elif node is None:
            raise Errno("ENOENT")
        elif not node.is_directory:
            raise Errno("ENOTDIR")
        else:
            directory = node.prefix
    key = key_of(directory)
    return Place(*key, find(volume, *key), slash, dots=name)
