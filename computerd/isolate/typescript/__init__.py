"""Makes JavaScript of TypeScript. Every line keeps its number, and every column can be traced back."""

import bisect
import re
from collections.abc import Callable
from dataclasses import dataclass

from computerd.isolate.transform.edits import Cursor, Edit
from computerd.isolate.transform.plan import CellSyntaxError
from computerd.isolate.typescript.stripper import Stripper

BUNDLE = "npm/sucrase-3.js"
MAX_CHARACTERS = 2 << 20  # its tokens take up to 200 times that, outside the heap's limit
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_stripper: Stripper


class Refused(CellSyntaxError):
    """The source is TypeScript, of a kind that cannot be run."""


@dataclass(slots=True)
class Stripped:
    edits: list[Edit]
    value_names: frozenset[str]  # with `keep_unused_imports`, the names that are used as more than types


def prepare(sucrase: str, session_heap_address: int) -> None:
    global _stripper
    _stripper = Stripper(sucrase, session_heap_address)


def strip(source: str, *, keep_unused_imports: bool = False) -> Stripped:
    """Raises CellSyntaxError. What is no type syntax is left for the engine to judge."""
    if len(source) > MAX_CHARACTERS:
        raise CellSyntaxError(f"TypeScript may have at most {MAX_CHARACTERS} characters: split it", 1, 1)
    answer = _stripper.run(source, keep_unused_imports=keep_unused_imports)
    index = _indexer(source)
    if "error" in answer:
        at = Cursor()
        at.advance(source[: index(answer["at"])])
        raise (Refused if answer["isRefusal"] else CellSyntaxError)(answer["error"], at.line, at.column)
    flat = answer["edits"]
    edits = [Edit(index(flat[i]), index(flat[i + 1]), flat[i + 2]) for i in range(0, len(flat), 3)]
    return Stripped(edits, frozenset(answer["valueNames"]))


def _indexer(source: str) -> Callable[[int], int]:
    """From an offset in UTF-16 units to one in characters."""
    pairs = [found.start() + count for count, found in enumerate(_ASTRAL.finditer(source))]
    return lambda offset: offset - bisect.bisect_left(pairs, offset)
