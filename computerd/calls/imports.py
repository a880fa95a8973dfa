"""The calls behind `import` and `require`.

A request is [directory, specifier, kind]. Its answer carries a stamp, which is equal for as long as the
request leads to the same module with the same content. The kinds of runtime 1 know nothing of TypeScript.
"""

import json
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from computerd.calls import read_ahead
from computerd.calls.operation import Operation, OperationContext
from computerd.calls.read_ahead import Answer, Request
from computerd.calls.resolver import Builtin, Files, Resolver
from computerd.errors import GuestError
from computerd.protocol import records
from computerd.source_text import encoding_problem
from computerd.store.files import content, io, mounts, paths
from computerd.store.files.errors import during
from computerd.store.files.nodes import MAX_PATH_BYTES, Node, Volume

RUNTIME_1_KINDS = "import", "require"
KINDS = *RUNTIME_1_KINDS, "import+ts", "require+ts"


def resolve(finder: "_Finder", args: list[Any]) -> Answer:
    """{path, format, stamp}; also `suffix` if the specifier has one, and `functions` for a host module."""
    return finder.describe(_checked(args))[0]


def load(finder: "_Finder", args: list[Any]) -> Answer:
    """Like `resolve`, with the `source` of a module that has one.

    A fourth argument asks to read ahead. It lists the files that the guest has, each followed by a null. Then
    `ahead` is JSON: a list of [request, answer, index in `sources` or null].
    """
    known = args[3] if len(args) == 4 and isinstance(args[3], str) else None
    context = finder.context
    answer, _ = finder.describe(_checked(args if known is None else args[:3]))
    if answer["format"] in ("builtin", "host"):
        return answer
    if args[1] in context.source_modules:
        return answer | {"source": context.source_modules[args[1]].encode()}
    source = io.read_file(finder.volume, answer["path"], context.max_bytes)
    if args[2] not in RUNTIME_1_KINDS and (problem := encoding_problem(source)):
        message = f"{answer['path']} {problem}"
        raise GuestError(message, name="SyntaxError", code="ERR_ENCODING_NOT_SUPPORTED", path=answer["path"])
    answer["source"] = source
    if known is not None:
        room = (context.max_bytes - len(source)) // 2
        guesses = read_ahead.guess(
            finder.volume, finder.describe, answer["path"], source, known.split("\0"), room
        )
        if guesses.entries:
            answer |= {
                "ahead": json.dumps(guesses.entries, separators=(",", ":")),
                "sources": guesses.sources,
            }
    return answer


def changed(finder: "_Finder", args: list[Any]) -> list[int]:
    """Each argument is a request and the stamp that it once had. Gives the indexes of those that changed."""
    if not all(isinstance(each, list) and len(each) == 4 for each in args):
        raise _malformed()

    def stamp(request: list[Any]) -> str | None:
        with during("resolve", paths.CWD):
            finder.volume.work(10)
        try:
            return str(finder.describe(_checked(request))[0]["stamp"])
        except GuestError as error:
            if error.code == "E2BIG":
                raise
            return None

    return [index for index, (*request, known) in enumerate(args) if stamp(request) != known]


class _Finder:
    """Resolves the requests of one call. No file changes during a call, so look-ups are cached."""

    def __init__(self, volume: Volume, context: OperationContext) -> None:
        self.volume = volume
        self.context = context
        self._files = Files(self.volume)
        self._resolvers: dict[str, Resolver] = {}

    def describe(self, request: Request) -> tuple[Answer, Node | None]:
        directory, specifier, kind = request
        if specifier in self.context.source_modules:
            return _stamped(specifier, "script", self.context.source_modules[specifier].encode()), None
        if specifier.startswith("ws:"):
            return _host_module(self.context, specifier), None
        if kind not in self._resolvers:
            self._resolvers[kind] = Resolver(
                self._files, kind.removesuffix("+ts"), typescript=kind not in RUNTIME_1_KINDS
            )
        resolver = self._resolvers[kind]
        with during("resolve", specifier):
            found = resolver.resolve(directory, specifier)
            if isinstance(found, Builtin):
                return _stamped(found.name, "builtin", b""), None
            file = found.node
            answer = _stamped(file.path, resolver.format_of(file), content.version(self.volume, file))
        return answer | {"suffix": found.suffix} if found.suffix else answer, file


def _host_module(context: OperationContext, name: str) -> Answer:
    if name not in context.host_modules:
        configured = [each for each in context.source_modules if each.startswith("ws:")]
        known = ", ".join(sorted([*context.host_modules, *configured])) or "none"
        raise GuestError(
            f"Cannot find host module '{name}': it is neither configured nor provided by a connected client. "
            f"Host modules: {known}.",
            code="ERR_MODULE_NOT_FOUND",
        )
    functions = [[function, yields] for function, yields in sorted(context.host_modules[name].items())]
    return _stamped(name, "host", json.dumps(functions).encode()) | {"functions": functions}


def _stamped(path: str, format: str, version: bytes) -> Answer:
    stamp = sha256(json.dumps([path, format]).encode() + version).hexdigest()[:20]
    return {"path": path, "format": format, "stamp": stamp}


def _checked(request: list[Any]) -> Request:
    match request:
        case [str(directory), str(specifier), str(kind)] if kind in KINDS and directory.startswith("/"):
            if any("\0" in each or len(each) > MAX_PATH_BYTES for each in (directory, specifier)):
                message = f"A module specifier has at most {MAX_PATH_BYTES} characters, and no null byte"
                raise GuestError(message, name="TypeError", code="ERR_INVALID_MODULE_SPECIFIER")
            return records.well_formed(directory), records.well_formed(specifier), kind
    raise _malformed()


def _malformed() -> GuestError:
    return GuestError("Malformed import request", name="TypeError", code="ERR_INVALID_ARG_TYPE")


def _operation(handler: Callable[[_Finder, list[Any]], Any]) -> Operation:
    def run(context: OperationContext, args: list[Any]) -> Any:
        return mounts.run(Volume(context.db), context.mounts, lambda on: handler(_Finder(on, context), args))

    return Operation(run)


OPERATIONS = {"resolve": _operation(resolve), "load": _operation(load), "changed": _operation(changed)}
