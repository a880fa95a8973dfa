"""Makes JavaScript of TypeScript. Every line keeps its number, and every column can be traced back."""

import bisect
import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from computerd.isolate.transform.edits import Cursor, Edit, apply, moved
from computerd.isolate.transform.plan import CellSyntaxError
from computerd.isolate.typescript.stripper import Stripper

BUNDLE = "npm/sucrase-3.js"
MAX_CHARACTERS = 1 << 20  # its tokens take up to 500 bytes for each, outside the heap's limit
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_CLOSING_TAG = re.compile(r"</[\w.-]*>|/>")
_stripper: Stripper


class TypedError(CellSyntaxError):
    """It was found at or after syntax that only TypeScript has."""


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
        at, offset = Cursor(), index(answer["at"])
        at.advance(source[:offset])
        message = answer["error"] if offset < len(source) else "Unexpected end of input"
        raise (TypedError if answer["followsTypes"] else CellSyntaxError)(message, at.line, at.column)
    flat = answer["edits"]
    edits = [Edit(index(flat[i]), index(flat[i + 1]), flat[i + 2]) for i in range(0, len(flat), 3)]
    return Stripped(edits, frozenset(answer["valueNames"]))


def strip_cell(source: str) -> Stripped:
    """Its imports stay, as a later cell may use them."""
    if source.lstrip().startswith("{") and source.rstrip("; \t\r\n").endswith("}"):
        with contextlib.suppress(CellSyntaxError):  # it may be an object
            edits = strip(f"0,{source}").edits
            return Stripped(moved(edits, -2), frozenset())
    return strip(source, keep_unused_imports=True)


def read_instead(source: str, as_javascript: CellSyntaxError) -> Stripped:
    """For a cell that is no JavaScript. If it is no TypeScript either, it raises the more helpful error."""
    try:
        stripped = strip_cell(source)
    except CellSyntaxError as error:
        raise more_helpful(source, as_javascript, error) from None
    if all(text == ";" + source[start:end] for start, end, text in stripped.edits):
        raise as_javascript
    return stripped


def more_helpful(
    source: str, as_javascript: CellSyntaxError, as_typescript: CellSyntaxError
) -> CellSyntaxError:
    """A tag of JSX reads as a cast, and does not count as a type."""
    is_markup = as_javascript.message.endswith("'<'") and _CLOSING_TAG.search(source)
    return as_typescript if isinstance(as_typescript, TypedError) and not is_markup else as_javascript


def blanked(source: str) -> str:
    """With spaces for its types, and every byte where it was. Source that cannot be read stays as it is."""
    try:
        return apply(source, [edit for edit in strip_cell(source).edits if edit.text in ("", ";")])[0]
    except CellSyntaxError:
        return source


def _indexer(source: str) -> Callable[[int], int]:
    """From an offset in UTF-16 units to one in characters."""
    pairs = [found.start() + count for count, found in enumerate(_ASTRAL.finditer(source))]
    return lambda offset: offset - bisect.bisect_left(pairs, offset)
