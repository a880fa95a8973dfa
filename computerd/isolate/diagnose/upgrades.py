"""Tells the author of a failed cell when a newer runtime than the session's would have done better."""

import re

from computerd.isolate import runtimes

_WANTED = [
    re.compile(pattern)
    for pattern in (
        r"^'?([\w$]+)'? is not defined",
        r"^The Node module '([\w:/]+)' is not available",
        r"^The (?:requested )?module '([\w:/]+)' does not provide an export named '([\w$]+)'",
        r"^(?:.*?[^\w$.:/])??([\w$.:/]+) is not (?:a function|a constructor|supported in computerd)",
    )
]
MAX_MESSAGE_CHARACTERS = 300
HOW = (
    "To get it, upgrade the session (`computerd upgrade`, `repl.upgrade()` or the `upgrade` tool), "
    "or start a new one."
)


def wanted_name(message: str) -> list[str] | None:
    """What the cell looked for and did not find, such as ["node:fs", "openSync"]."""
    for pattern in _WANTED:
        if found := pattern.match(message[:MAX_MESSAGE_CHARACTERS]):
            return [name for name in ".".join(found.groups()).split(".") if name] or None
    return None


def offered(name: list[str], version: int, newest: int) -> str:
    return f"This session keeps runtime {version}, and runtime {newest} has {'.'.join(name)}. {HOW}"


def mended(message: str, version: int, newest: int) -> str:
    """Empty unless the table of differences knows the error."""
    for pattern, gain in runtimes.differences(version).mended.items() if version < newest else ():
        if re.search(pattern, message):
            return f"This session keeps runtime {version}, and runtime {newest} {gain}. {HOW}"
    return ""
