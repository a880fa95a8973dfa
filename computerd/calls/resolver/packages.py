"""What a package.json says: its fields, and where its `exports` and `imports` lead. Reads no files."""

import json
import re
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from computerd.errors import GuestError
from computerd.source_text import encoding_problem

MAX_MANIFEST_BYTES = 2 << 20
MAX_CACHED_BYTES = 8 << 20
ENTRY_BYTES = 1024  # what a cached manifest costs at least
MAX_TARGET_DEPTH = 32
MAX_TARGET_LENGTH = 4096


class Invalid(Exception):
    """A package.json that cannot be followed. The resolver, which knows the file's path, calls `at`."""

    def __init__(self, code: str, reason: str) -> None:
        self.code = code
        self.reason = reason

    def at(self, path: str) -> GuestError:
        return GuestError(f"{self.reason} in {path}", code=self.code, path=path)


def bad_config(reason: str) -> Invalid:
    return Invalid("ERR_INVALID_PACKAGE_CONFIG", f"Invalid package config: {reason}")


@dataclass(frozen=True, slots=True)
class Manifest:
    name: Any
    main: Any
    is_module: bool
    exports: Any
    imports: Any


def parse(data: bytes) -> Manifest:
    if problem := encoding_problem(data):
        raise bad_config(f"the text {problem}")
    try:
        fields = json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        raise bad_config(str(error)) from None
    get = (fields if isinstance(fields, dict) else {}).get
    return Manifest(get("name"), get("main"), get("type") == "module", get("exports"), get("imports"))


class ManifestCache:
    """Parsed manifests by content, shared by the threads of all workspaces. The oldest go first."""

    def __init__(self) -> None:
        self._entries: dict[bytes, tuple[Manifest, int]] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, version: bytes, read: Callable[[], bytes]) -> Manifest:
        if entry := self._entries.get(version):
            return entry[0]
        data = read()
        manifest, size = parse(data), ENTRY_BYTES + len(data)
        with self._lock:
            if version not in self._entries:
                self._entries[version] = manifest, size
                self._bytes += size
            while self._bytes > MAX_CACHED_BYTES:
                self._bytes -= self._entries.pop(next(iter(self._entries)))[1]
        return manifest


@dataclass(frozen=True, slots=True)
class Matcher:
    """Follows a map under a set of conditions. `spend` is told the work done, and may refuse more."""

    conditions: Collection[str]
    spend: Callable[[int], None]

    def export(self, manifest: Manifest, subpath: str) -> str:
        """The target of "." or "./name": a path that starts with "./"."""
        table = manifest.exports
        dotted = {key.startswith(".") for key in table} if isinstance(table, dict) else {False}
        if len(dotted) > 1:
            raise bad_config('"exports" mixes subpaths with conditions')
        if target := self._look_up(table if True in dotted else {".": table}, subpath, packages=False):
            return target
        reason = f"Package subpath '{subpath}' is not defined by \"exports\""
        raise Invalid(
            "ERR_PACKAGE_PATH_NOT_EXPORTED", 'No "exports" main defined' if subpath == "." else reason
        )

    def private_import(self, manifest: Manifest, name: str) -> str:
        """The target of "#name": a path that starts with "./", or another package."""
        table = manifest.imports if isinstance(manifest.imports, dict) else {}
        if target := self._look_up(table, name, packages=True):
            return target
        raise Invalid("ERR_PACKAGE_IMPORT_NOT_DEFINED", f'Package import specifier "{name}" is not defined')

    def _look_up(self, table: dict[str, Any], name: str, *, packages: bool) -> str | None:
        self.spend(len(table) // 32)
        if name in table and "*" not in name:
            return self._choose(table[name], packages, MAX_TARGET_DEPTH)
        patterns = [key for key in table if key.count("*") == 1 and _fits(key, name)]
        if not patterns:
            return None
        key = max(patterns, key=lambda each: (each.index("*"), len(each)))
        target = self._choose(table[key], packages, MAX_TARGET_DEPTH)
        if not target:
            return None
        filler = name[key.index("*") :][: len(name) - len(key) + 1]
        if _leaves_package(filler) or target.count("*") * len(filler) > MAX_TARGET_LENGTH:
            raise Invalid("ERR_INVALID_MODULE_SPECIFIER", f"'{name}' is not a valid match for '{key}'")
        return target.replace("*", filler)

    def _choose(self, target: Any, packages: bool, depth: int) -> str | None:
        """None if no condition holds; "" if the package hides the subpath with null."""
        self.spend(1)
        if depth == 0:
            raise bad_config("conditions are nested too deeply")
        if target is None or target == []:
            return ""
        if isinstance(target, list):
            return self._first_usable(target, packages, depth - 1)
        if isinstance(target, dict):
            self.spend(len(target) // 32)
            choices = (value for condition, value in target.items() if condition in self.conditions)
            chosen = (self._choose(choice, packages, depth - 1) for choice in choices)
            return next((each for each in chosen if each is not None), None)
        if isinstance(target, str) and len(target) <= MAX_TARGET_LENGTH:
            inside = target.startswith("./") and not _leaves_package(target[2:])
            if inside or (packages and target[:1] not in ("", ".", "/")):
                return target
        raise Invalid("ERR_INVALID_PACKAGE_TARGET", f"Invalid package target {json.dumps(target)[:200]}")

    def _first_usable(self, targets: list[Any], packages: bool, depth: int) -> str | None:
        outcome: Invalid | str | None = None
        for target in targets:
            try:
                chosen = self._choose(target, packages, depth)
            except Invalid as error:
                if error.code != "ERR_INVALID_PACKAGE_TARGET":
                    raise
                outcome = error
                continue
            if chosen:
                return chosen
            if chosen is not None:
                outcome = chosen
        if isinstance(outcome, Invalid):
            raise outcome
        return outcome


def _fits(pattern: str, name: str) -> bool:
    before, after = pattern.split("*")
    return len(name) >= len(pattern) and name.startswith(before) and name.endswith(after)


def _leaves_package(path: str) -> bool:
    return any(part in (".", "..", "node_modules") for part in re.split(r"[/\\]", unquote(path).lower()))
