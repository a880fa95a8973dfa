"""Guesses what a module will ask for, so that those answers can leave with its own.

A wrong guess is never used, and a missed one is asked for later. So a search of the text is enough.
"""

import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from computerd.calls.resolver import NODE_MODULE, PATH
from computerd.errors import GuestError
from computerd.source_text import encoding_problem
from computerd.store.files import content
from computerd.store.files.errors import Errno
from computerd.store.files.nodes import Node, Volume

MAX_BYTES = 8 << 20
MAX_REQUESTS = 5000
MAX_SEARCHED_BYTES = 512 << 10  # a larger file is a bundle, which asks for little
_LITERAL = rb"""\s*["']([!#-&(-\[\]-~]{1,200})["']"""
_PATTERNS = [  # apart, since a search for a fixed start is many times as fast
    (re.compile(start + _LITERAL), kind)
    for start, kind in ((b"from", "import+ts"), (b"import", "import+ts"), (rb"require\(", "require+ts"))
]

Request = tuple[str, str, str]
Answer = dict[str, Any]
Describe = Callable[[Request], tuple[Answer, Node | None]]


@dataclass(slots=True)
class Guesses:
    """An entry ends with the index of its text in `sources`, or None if the text is not sent."""

    entries: list[tuple[Request, Answer, int | None]] = field(default_factory=list)
    sources: list[bytes] = field(default_factory=list)


def guess(
    volume: Volume, describe: Describe, path: str, source: bytes, known: Collection[str], max_bytes: int
) -> Guesses:
    """Follows the relative and absolute imports of the file at `path`, and theirs, except into `known` files.

    A package's name is resolved, but its files are not read.
    """
    guesses, room = Guesses(), min(MAX_BYTES, max_bytes)
    asked: set[tuple[str, ...]] = set()
    seen, pending = {path, *known}, [(path, source)]
    for path, source in pending:
        for request in _requests(path, source):
            directory, specifier, kind = request
            is_path = PATH.match(specifier)
            key = (posixpath.normpath(f"{directory}/{specifier}"), kind) if is_path else request
            if key in asked:
                continue
            asked.add(key)
            if len(asked) > MAX_REQUESTS:
                return guesses
            try:
                answer, file = describe(request)
                if file is None:
                    continue
                room -= 200 + 6 * (len(directory) + len(specifier) + len(file.path))  # at most, as JSON
                if room < 0:
                    return guesses
                index = None
                if is_path and file.path not in seen and file.size <= room:
                    seen.add(file.path)
                    room -= file.size
                    if not encoding_problem(text := content.read_for_log(volume, file)):
                        index = len(guesses.sources)
                        guesses.sources.append(text)
                        pending.append((file.path, text))
            except (GuestError, Errno):
                continue  # the guest gets the error if it really makes this request
            guesses.entries.append((request, answer, index))
    return guesses


def _requests(path: str, source: bytes) -> list[Request]:
    if len(source) > MAX_SEARCHED_BYTES or path.endswith(".json"):
        return []
    directory = posixpath.dirname(path)
    found = [(each.decode(), kind) for pattern, kind in _PATTERNS for each in pattern.findall(source)]
    return [(directory, specifier, kind) for specifier, kind in found if not NODE_MODULE.fullmatch(specifier)]
