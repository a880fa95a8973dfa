"""Finds the file that a specifier means, by Node's rules.

It is more lenient in two ways. `import` may leave out an extension or `index.js`, as `require` may.
And as for TypeScript's compiler, `a.js` means `a.ts` if there is no such file.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from computerd.calls.resolver import packages
from computerd.calls.resolver.packages import Invalid, Manifest, ManifestCache, Matcher
from computerd.errors import GuestError
from computerd.protocol import records
from computerd.store.files import content, paths
from computerd.store.files.nodes import Node, Volume

EXTENSIONS = (".js", ".ts", ".json", ".mjs", ".cjs", ".mts", ".cts")
TYPESCRIPT = {".js": ".ts", ".mjs": ".mts", ".cjs": ".cts"}  # by what each compiles to
FORMATS = {".mjs": "module", ".mts": "module", ".cjs": "commonjs", ".cts": "script", ".json": "json"}
REFUSED_EXTENSIONS = {
    ".node": "native addons cannot run here",
    **dict.fromkeys((".tsx", ".jsx"), "compile it to JavaScript first"),
}
NODE_MODULE = re.compile(
    r"node:.*|(?:assert|async_hooks|buffer|child_process|cluster|console|constants|crypto|dgram"
    r"|diagnostics_channel|dns|domain|events|fs|http|http2|https|inspector|module|net|os|path|perf_hooks"
    r"|process|punycode|querystring|readline|repl|stream|string_decoder|sys|timers|tls|trace_events|tty|url"
    r"|util|v8|vm|wasi|worker_threads|zlib)(?:/(?:promises|strict|posix|win32|types|web|consumers))?"
)
PATH = re.compile(r"/|\.\.?(?:/|\Z)")
SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.\-]*:")
FILE_URL = re.compile(r"file:(?://(?:localhost)?(?=/)|(?=/(?!/)))", re.IGNORECASE)
URL_PARTS = re.compile(r"([^?#]*)(.*)", re.DOTALL)
PACKAGE = re.compile(r"(@[^/]+/[^/]+|[^@./][^/]*)(/.*)?", re.DOTALL)

_manifests = ManifestCache()


class File(NamedTuple):
    node: Node
    suffix: str = ""  # a URL's query and fragment: each names an instance of its own


class Builtin(NamedTuple):
    """One of Node's own modules. Only the guest knows whether it has that one."""

    name: str


class Files:
    """What has been looked up, for as long as no file changes."""

    def __init__(self, volume: Volume) -> None:
        self.volume = volume
        self.probed: dict[str, Node | None] = {}
        self.scopes: dict[str, tuple[str, Manifest] | None] = {}


class Resolver:
    """Resolves for one `kind` of request, "import" or "require", within the budget of its volume."""

    def __init__(self, files: Files, kind: str, *, typescript: bool) -> None:
        self._files = files
        self._volume = volume = files.volume
        self._typescript = TYPESCRIPT if typescript else {}
        self._untyped = set() if typescript else set(TYPESCRIPT.values())
        self._extensions = [each for each in EXTENSIONS if each not in self._untyped]
        self._kind = kind
        self._matcher = Matcher({"node", kind, "module-sync", "default"}, volume.work)

    def resolve(self, directory: str, specifier: str) -> File | Builtin:
        if PATH.match(specifier):
            return self._by_path(directory, specifier)
        if url := FILE_URL.match(specifier):
            return self._by_url(directory, specifier[url.end() :], specifier)
        if specifier.startswith("#"):
            return self._private_import(directory, specifier)
        if specifier.startswith("node:"):
            return Builtin(specifier)
        if SCHEME.match(specifier):
            raise GuestError(
                f"Cannot load '{specifier}': modules come from the workspace's files, not from URLs. "
                + _how_to_install("PACKAGE"),
                code="ERR_UNSUPPORTED_ESM_URL_SCHEME",
            )
        return self._in_package(directory, specifier)

    def format_of(self, node: Node) -> str:
        """One of "module", "commonjs" and "json", or "script" if only the syntax can tell."""
        extension = posixpath.splitext(node.name)[1]
        if extension in FORMATS and extension not in self._untyped:
            return FORMATS[extension]
        advice = (
            "compile it to JavaScript first"
            if extension in self._untyped
            else REFUSED_EXTENSIONS.get(extension)
        )
        if advice or (self._kind == "import" and extension not in ("", ".js", ".ts")):
            advice = advice or "read it with node:fs instead"
            message = f'Unknown file extension "{extension}" for {node.path}: {advice}'
            raise GuestError(message, name="TypeError", code="ERR_UNKNOWN_FILE_EXTENSION", path=node.path)
        scope = self._scope(posixpath.dirname(node.path))
        return "module" if scope and scope[1].is_module else "script"

    def _by_path(self, directory: str, specifier: str) -> File:
        if node := self._file_or_directory(_join(directory, specifier)):
            return File(node)
        if self._kind == "import":
            return self._by_url(directory, specifier, specifier)
        raise self._not_found(f"Cannot find module '{specifier}'")

    def _by_url(self, directory: str, reference: str, specifier: str) -> File:
        parts = URL_PARTS.fullmatch(reference)
        assert parts is not None
        if node := self._file_or_directory(_join(directory, unquote(parts[1]))):
            return File(node, parts[2])
        raise self._not_found(f"Cannot find module '{specifier}'")

    def _private_import(self, directory: str, specifier: str) -> File | Builtin:
        root, manifest = self._scope(directory) or (directory, packages.parse(b"{}"))
        try:
            target = self._matcher.private_import(manifest, specifier)
        except Invalid as error:
            raise error.at(_join(root, "package.json")) from None
        if target.startswith("./"):
            return self._target(root, target)
        return Builtin(target) if NODE_MODULE.fullmatch(target) else self._in_package(root, target)

    def _in_package(self, directory: str, specifier: str) -> File | Builtin:
        parts = PACKAGE.fullmatch(specifier)
        if parts is None:
            raise self._not_found(f"Cannot find module '{specifier}'")
        name, subpath = parts[1], "." + (parts[2] or "")
        scope = self._scope(directory)
        if scope and scope[1].name == name and scope[1].exports is not None:
            return self._export(*scope, subpath)
        installed = None
        for ancestor in _ancestors(directory):
            modules = posixpath.join(ancestor, "node_modules")
            if not self._probe(modules + "/"):
                continue
            root = f"{modules}/{name}"
            manifest = self._manifest(root)
            if manifest and manifest.exports is not None:
                return self._export(root, manifest, subpath)
            if node := self._file_or_directory(_join(modules, specifier)):
                return File(node)
            installed = installed or (manifest and root)
        if installed:
            raise self._not_found(f"Cannot find module '{specifier}' in {installed}")
        if NODE_MODULE.fullmatch(specifier):
            return Builtin(specifier)
        if self._file_or_directory(_join(directory, specifier)):
            raise self._not_found(f"Cannot find module '{specifier}'. Did you mean './{specifier}'?")
        noun = "package" if self._kind == "import" else "module"
        raise self._not_found(f"Cannot find {noun} '{specifier}'. {_how_to_install(name)}")

    def _export(self, root: str, manifest: Manifest, subpath: str) -> File:
        try:
            return self._target(root, self._matcher.export(manifest, subpath))
        except Invalid as error:
            raise error.at(_join(root, "package.json")) from None

    def _target(self, root: str, target: str) -> File:
        path = _join(root, unquote(target))
        if node := self._first_file(path, *self._sources(path)):
            return File(node)
        raise self._not_found(f"Cannot find module '{path}'")

    def _file_or_directory(self, path: str) -> Node | None:
        if not path.endswith("/") and (node := self._with_extension(path)):
            return node
        if not self._probe(path + "/"):
            return None
        manifest = self._manifest(path)
        if manifest and isinstance(manifest.main, str) and manifest.main:
            main = _join(path, manifest.main).rstrip("/")
            if node := self._with_extension(main) or self._index(main):
                return node
        return self._index(path)

    def _with_extension(self, path: str) -> Node | None:
        return self._first_file(path) or self._first_file(
            *self._sources(path), *(path + each for each in self._extensions)
        )

    def _sources(self, path: str) -> list[str]:
        """The TypeScript file that would compile to this one."""
        stem, extension = posixpath.splitext(path)
        return [stem + self._typescript[extension]] if extension in self._typescript else []

    def _index(self, directory: str) -> Node | None:
        return self._first_file(*(posixpath.join(directory, "index" + each) for each in self._extensions))

    def _first_file(self, *candidates: str) -> Node | None:
        return next((node for node in map(self._probe, candidates) if node and not node.is_directory), None)

    def _probe(self, path: str) -> Node | None:
        probed = self._files.probed
        self._volume.work(len(path) // 256 + (path in probed))
        if path not in probed:
            probed[path] = paths.probe(self._volume, records.well_formed(path))
        return probed[path]

    def _scope(self, directory: str) -> tuple[str, Manifest] | None:
        """The nearest package.json, and its directory."""
        scopes, passed, scope = self._files.scopes, [], None
        for ancestor in _ancestors(directory):
            if ancestor in scopes or posixpath.basename(ancestor) == "node_modules":
                scope = scopes.get(ancestor)
                break
            passed.append(ancestor)
            if manifest := self._manifest(ancestor):
                scope = ancestor, manifest
                break
        scopes.update(dict.fromkeys(passed, scope))
        return scope

    def _manifest(self, directory: str) -> Manifest | None:
        node = self._first_file(posixpath.join(directory, "package.json"))
        if node is None:
            return None
        try:
            if node.size > packages.MAX_MANIFEST_BYTES:
                raise packages.bad_config(f"more than {packages.MAX_MANIFEST_BYTES} bytes")
            return _manifests.get(content.version(self._volume, node), lambda: self._read(node))
        except Invalid as error:
            raise error.at(node.path) from None

    def _read(self, node: Node) -> bytes:
        self._volume.work(node.size // 256)
        return content.read(self._volume, node)

    def _not_found(self, message: str) -> GuestError:
        return GuestError(
            message, code="ERR_MODULE_NOT_FOUND" if self._kind == "import" else "MODULE_NOT_FOUND"
        )


def _join(directory: str, path: str) -> str:
    """Without regard to links, as for URLs. Ends in "/" if `path` can only mean a directory."""
    joined = posixpath.normpath(posixpath.join(directory, path))
    return joined + "/" if posixpath.basename(path) in ("", ".", "..") else joined


def _ancestors(directory: str) -> Iterator[str]:
    yield directory
    while directory != (parent := posixpath.dirname(directory)):
        yield (directory := parent)


def _how_to_install(name: str) -> str:
    return (
        f"To install it, run `npm install {name}` as a command, if this workspace may run commands. "
        "Otherwise run that on the host, then `computerd fs put -w WORKSPACE node_modules /workspace`."
    )
