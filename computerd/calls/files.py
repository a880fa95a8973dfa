"""The calls behind `node:fs`. Their names, arguments and replies are in logs, so they never change."""

import inspect
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from computerd.calls.operation import Operation, OperationContext
from computerd.errors import GuestError
from computerd.protocol import records
from computerd.store.files import content, copy, descriptors, glob, io, mounts, nodes, paths, tree
from computerd.store.files.errors import Errno, during
from computerd.store.files.nodes import Identity, Node, Volume

Bits = Annotated[int, msgspec.Meta(ge=0, le=0xFFFFFFFF)]
Size = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Time = Annotated[float, msgspec.Meta(ge=-8.64e15, le=8.64e15)]  # what a Date can hold, in milliseconds
Handler = Callable[..., Any]
# An open file's Identity. The path that a call gives with it is only for errors and the history.
File = tuple[Size, float | str]
X_OK, W_OK = 1, 2

OPERATIONS: dict[str, Operation] = {}


@dataclass(slots=True)
class FileCall(Volume):
    max_bytes: int = 0  # of the reply


def _checked_path(value: Any) -> Any:
    """Every string argument is a path or a pattern."""
    if isinstance(value, str):
        if "\0" in value:
            raise ValueError("a path holds a null byte")
        return records.well_formed(value)  # as on its way from Node to the kernel
    return type(value)(map(_checked_path, value)) if isinstance(value, list | tuple) else value


def _sparing(handler: Handler) -> Handler:
    """Make a removal spare open files. Its last argument lists them, and it says which lost their name."""

    def handle(call: FileCall, *args: Any) -> list[int]:
        call.open_files = args[-1]
        handler(call, *args[:-1])
        return descriptors.orphans_among(call, args[-1])

    return handle


def _operation(name: str, *, grows: bool = False, removes: bool = False) -> Callable[[Handler], Handler]:
    """Registers a handler. The guest's arguments are checked against its annotations."""

    def register(handler: Handler) -> Handler:
        types = tuple(each.annotation for each in inspect.signature(handler).parameters.values())[1:]
        shape, sparing_shape = tuple[types], tuple[(*types, list[File])]  # type: ignore[valid-type]

        def run(context: OperationContext, args: list[Any]) -> Any:
            spares = removes and len(args) > len(types)
            try:
                converted = msgspec.convert(args, sparing_shape if spares else shape, builtin_types=(bytes,))
                checked = [_checked_path(each) for each in converted]
            except ValueError as error:
                message = f"Bad arguments for fs.{name}: {error}"
                raise GuestError(message, name="TypeError", code="ERR_INVALID_ARG_TYPE") from None
            call = FileCall(context.db, context.now_ms, context.free_bytes, max_bytes=context.max_bytes)
            return mounts.run(call, context.mounts, _sparing(handler) if spares else handler, *checked)

        OPERATIONS[name] = Operation(run, grows=grows, small=True)
        return handler

    return register


def _listing(call: FileCall, entries: Iterable[tuple[str, Node]], with_types: bool) -> list[Any]:
    """Paths, or [path, type] pairs whose type is the top four bits of the mode."""
    listing: list[Any] = []
    size = 0
    for path, node in entries:
        size += len(path)
        if size > call.max_bytes:
            raise Errno("E2BIG")
        listing.append([path, stat.S_IFMT(node.mode) >> 12] if with_types else path)
    return listing


@_operation("readFile")
def _read_file(call: FileCall, path: str) -> bytes:
    return io.read_file(call, path, call.max_bytes)


@_operation("openAndRead", grows=True)
def _open_and_read(call: FileCall, path: str, flags: Bits) -> bytes:
    return io.open_and_read(call, path, flags, call.max_bytes)


@_operation("writeFile", grows=True)
def _write_file(call: FileCall, path: str, data: bytes, flags: Bits, mode: Bits) -> None:
    io.write_file(call, path, data, flags, mode)


@_operation("truncate")
def _truncate(call: FileCall, path: str, size: Size) -> None:
    io.truncate(call, path, size)


@_operation("stat")
def _stat(call: FileCall, path: str, follow: bool) -> list[float]:
    with during("stat" if follow else "lstat", path):
        return _stats(paths.lookup(call, path, follow=follow))


def _stats(node: Node) -> list[float]:
    return [
        node.id,
        node.mode,
        node.size,
        node.accessed_ms,
        node.modified_ms,
        node.changed_ms,
        node.created_ms,
    ]


@_operation("exists")
def _exists(call: FileCall, path: str) -> bool:
    with during("access", path):
        return paths.probe(call, path) is not None


@_operation("access")
def _access(call: FileCall, path: str, mode: Bits) -> None:
    """Code runs as the superuser, who is refused only writing to a mount and running a file with no x bit."""
    with during("access", path):
        node = paths.lookup(call, path)
        if mode & X_OK and not node.is_directory and not node.mode & 0o111:
            raise Errno("EACCES")
        if mode & W_OK:
            nodes.require_writable(call, node.directory, node.name)


@_operation("chmod")
def _chmod(call: FileCall, path: str, mode: Bits) -> None:
    with during("chmod", path):
        nodes.set_permissions(call, paths.lookup(call, path), mode)


@_operation("utimes")
def _utimes(call: FileCall, path: str, accessed_ms: Time, modified_ms: Time, follow: bool) -> None:
    with during("utime" if follow else "lutime", path):
        nodes.set_times(call, paths.lookup(call, path, follow=follow), accessed_ms, modified_ms)


@_operation("realpath")
def _realpath(call: FileCall, path: str) -> str:
    with during("realpath", path):
        return paths.lookup(call, path).path


@_operation("readlink")
def _readlink(call: FileCall, path: str) -> str:
    return tree.read_link(call, path)


@_operation("symlink", grows=True)
def _symlink(call: FileCall, target: str, path: str) -> None:
    tree.make_link(call, target, path)


@_operation("mkdir")
def _mkdir(call: FileCall, path: str, mode: Bits, recursive: bool) -> str | None:
    if recursive:
        return tree.make_directories(call, path, mode)
    tree.make_directory(call, path, mode)
    return None


@_operation("mkdtemp", grows=True)
def _mkdtemp(call: FileCall, prefix: str) -> str:
    return tree.make_temporary_directory(call, prefix)


@_operation("readdir")
def _readdir(call: FileCall, path: str, recursive: bool, with_types: bool) -> list[Any]:
    with during("scandir", path):
        return _listing(call, tree.walk(call, path, recursive=recursive, follow=not with_types), with_types)


@_operation("glob")
def _glob(call: FileCall, patterns: list[str], cwd: str, exclude: list[str], with_types: bool) -> list[Any]:
    with during("glob", cwd):
        paths.check_length(cwd)
        return _listing(call, glob.glob(call, patterns, cwd, exclude), with_types)


@_operation("unlink", removes=True)
def _unlink(call: FileCall, path: str) -> None:
    tree.unlink(call, path)


@_operation("rmdir", removes=True)
def _rmdir(call: FileCall, path: str, recursive: bool) -> None:
    tree.remove_directory(call, path, recursive=recursive)


@_operation("rm", removes=True)
def _rm(call: FileCall, path: str, recursive: bool, force: bool) -> None:
    tree.remove(call, path, recursive=recursive, force=force)


@_operation("rename", removes=True)
def _rename(call: FileCall, path: str, dest: str) -> None:
    tree.rename(call, path, dest)


@_operation("copyFile", grows=True)
def _copy_file(call: FileCall, path: str, dest: str, exclusive: bool) -> None:
    copy.copy_file(call, path, dest, exclusive=exclusive)


@_operation("cp", grows=True)
def _cp(call: FileCall, path: str, dest: str, options: copy.CopyOptions) -> None:
    copy.copy_tree(call, path, dest, options)


@_operation("open")
def _open(call: FileCall, path: str, flags: Bits) -> Identity:
    return descriptors.open_file(call, path, flags & (io.O_DIRECTORY | io.O_NOFOLLOW), 0)


@_operation("openToWrite")
def _open_to_write(call: FileCall, path: str, flags: Bits, mode: Bits) -> Identity:
    return descriptors.open_file(call, path, flags, mode)


@_operation("read")
def _read(call: FileCall, path: str, position: Size, length: Size, file: File) -> bytes:
    with during("read", path):
        return descriptors.read(
            call, descriptors.find_file(call, file), position, min(length, call.max_bytes)
        )


@_operation("write", grows=True)
def _write(call: FileCall, path: str, data: bytes, position: Size | None, file: File) -> int:
    """With no position, it appends. Returns where the data ends."""
    with during("write", path):
        node = descriptors.find_file(call, file)
        start = node.size if position is None else position
        content.write_at(call, node, start, data)
    return start + len(data)


@_operation("fstat")
def _fstat(call: FileCall, path: str, file: File) -> list[float]:
    with during("fstat", path):
        return _stats(descriptors.find(call, file))


@_operation("ftruncate")
def _ftruncate(call: FileCall, path: str, size: Size, file: File) -> None:
    with during("ftruncate", path):
        content.resize(call, descriptors.find_file(call, file), size)


@_operation("fchmod")
def _fchmod(call: FileCall, path: str, mode: Bits, file: File) -> None:
    with during("fchmod", path):
        nodes.set_permissions(call, descriptors.find(call, file), mode)


@_operation("futimes")
def _futimes(call: FileCall, path: str, accessed_ms: Time, modified_ms: Time, file: File) -> None:
    with during("futime", path):
        nodes.set_times(call, descriptors.find(call, file), accessed_ms, modified_ms)


@_operation("closeRemoved")
def _close_removed(call: FileCall, path: str, file: File) -> None:
    descriptors.discard_orphan(call, file)
