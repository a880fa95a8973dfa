"""The calls behind `import` and `require`.

A request is [directory, specifier, kind]. Its answer carries a stamp, which is equal for as long as the
request leads to the same module with the same content. The kinds of runtime 1 know nothing of TypeScript.
"""

import json
from hashlib import sha256
from typing import Any

from computerd.calls.operation import Operation, OperationContext
from computerd.calls.resolver import Builtin, Resolver
from computerd.errors import GuestError
from computerd.protocol import records
from computerd.source_text import encoding_problem
from computerd.store.files import content, io, paths
from computerd.store.files.errors import during
from computerd.store.files.nodes import MAX_PATH_BYTES, Volume

Answer = dict[str, Any]
FIRST_KINDS = "import", "require"
KINDS = *FIRST_KINDS, "import+ts", "require+ts"


def resolve(context: OperationContext, args: list[Any]) -> Answer:
    """{path, format, stamp}; also `suffix` if the specifier has one, and `functions` for a host module."""
    return _describe(context, Volume(context.db), args)


def load(context: OperationContext, args: list[Any]) -> Answer:
    """Like `resolve`, with the `source` of a module that has one."""
    answer = resolve(context, args)
    if answer["format"] in ("builtin", "host"):
        return answer
    if args[1] in context.source_modules:
        return answer | {"source": context.source_modules[args[1]].encode()}
    source = io.read_file(Volume(context.db), answer["path"], context.max_bytes)
    if args[2] not in FIRST_KINDS and (problem := encoding_problem(source)):
        message = f"{answer['path']} {problem}"
        raise GuestError(message, name="SyntaxError", code="ERR_ENCODING_NOT_SUPPORTED", path=answer["path"])
    return answer | {"source": source}


def changed(context: OperationContext, args: list[Any]) -> list[int]:
    """Of requests that each end in the stamp they once had: the indexes of those that no longer have it."""
    if not all(isinstance(each, list) and len(each) == 4 for each in args):
        raise _malformed()
    volume = Volume(context.db)

    def stamp(request: list[Any]) -> str | None:
        with during("resolve", paths.CWD):
            volume.work(10)
        try:
            return str(_describe(context, volume, request)["stamp"])
        except GuestError as error:
            if error.code == "E2BIG":
                raise
            return None

    return [index for index, (*request, known) in enumerate(args) if stamp(request) != known]


def _describe(context: OperationContext, volume: Volume, request: list[Any]) -> Answer:
    directory, specifier, kind = _checked(request)
    if specifier in context.source_modules:
        return _stamped(specifier, "script", context.source_modules[specifier].encode())
    if specifier.startswith("ws:"):
        return _host_module(context, specifier)
    resolver = Resolver(volume, kind.removesuffix("+ts"), typescript=kind not in FIRST_KINDS)
    with during("resolve", specifier):
        found = resolver.resolve(directory, specifier)
        if isinstance(found, Builtin):
            return _stamped(found.name, "builtin", b"")
        answer = _stamped(
            found.node.path, resolver.format_of(found.node), content.reference(volume, found.node)
        )
    return answer | {"suffix": found.suffix} if found.suffix else answer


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


def _checked(request: list[Any]) -> tuple[str, str, str]:
    match request:
        case [str(directory), str(specifier), str(kind)] if kind in KINDS and directory.startswith("/"):
            if any("\0" in each or len(each) > MAX_PATH_BYTES for each in (directory, specifier)):
                message = f"A module specifier has at most {MAX_PATH_BYTES} characters, and no null byte"
                raise GuestError(message, name="TypeError", code="ERR_INVALID_MODULE_SPECIFIER")
            return records.well_formed(directory), records.well_formed(specifier), kind
    raise _malformed()


def _malformed() -> GuestError:
    return GuestError("Malformed import request", name="TypeError", code="ERR_INVALID_ARG_TYPE")


OPERATIONS = {"resolve": Operation(resolve), "load": Operation(load), "changed": Operation(changed)}
