"""Turns a cell into a strict, async, global script whose completion value is the cell's value.

Only what a script cannot say is rewritten, so most cells reach the engine as written. QuickJS alone decides
what is a syntax error: whatever is not understood here is handed to it unchanged.
"""

import re
from collections.abc import Callable

from tree_sitter import Node

from .edits import Edit, apply, moved, moved_back
from .endings import Ending
from .module_syntax import ModuleSyntax, find_module_syntax
from .outline import Outline
from .outline import outline as outline_of
from .plan import CellSyntaxError, Check, Import, Plan
from .returns import rewrite_returns, stand_ins_for_returns
from .statements import parse_statements, returns_in

__all__ = ["CellSyntaxError", "Check", "Import", "Plan", "transform"]

_DECLARING_WORDS = "var|let|const|class|function"
_STATEMENT_WORDS = f"{_DECLARING_WORDS}|if|for|while|switch|try|throw|debugger|return|import|export|using"
# Text without any of these holds nothing but expression statements.
_MAY_HOLD_STATEMENT = re.compile(rf"[{{:#]|\b(?:{_STATEMENT_WORDS})\b", re.ASCII)
# One for each word, since a pattern that starts with a literal is searched for many times as quickly.
_DECLARING_WORD_PATTERNS = [
    re.compile(rf"{word}(?<!\w{word})\b", re.ASCII) for word in _DECLARING_WORDS.split("|")
]

_STATEMENT_SIGN = re.compile(rf"(?:\A|[\n;])[ \t]*+\{{|:|\b(?:{_STATEMENT_WORDS})\b".encode())
_ONE_DECLARATION = re.compile(rb"\s*+(?:var|let|const)[\s{\[][^;\n]*+[\s;]*+")
_BRACES_ALONE = re.compile(rb"\s*+(\{.*\})[\s;]*+", re.DOTALL)
_CONTROL_BLOCK = re.compile(r"\{\s*+(?:if|for|while|switch)\s*+\(")
_AWAIT_USING = re.compile(rb"await(?<![\w$]await)[ \t]++using[ \t]++(?!in(?:stanceof)?(?![\w$]))[\w$]")
# A statement starts here, whatever came before.
_FRESH_START = re.compile(
    rb".*(?:;(?<!\(;)(?<!\(;;)(?=\s*+(?!else|while)[^\s;])|(?<![\w$])(?=(?:const|let)[\s{\[]))", re.DOTALL
)

_UNDEFINED = "\n;void 0"
# tree-sitter can take long to recover from errors, so more than this is shown to the engine first.
_PARSED_UNCHECKED = 1024


def transform(source: str, check: Check, ending: Ending, *, hurry: bool = False) -> Plan:
    """Raises CellSyntaxError for an error that rewriting would hide. Others are left in the script.

    With `hurry` it skips most of a long cell. Then the plan is right if the engine accepts its script. If the
    engine does not, or an error is raised, the cause may be a `return` that was skipped: ask again without.
    """
    if not _MAY_HOLD_STATEMENT.search(source):
        return Plan(source, [], [], False)
    if source.startswith(("#!", "\ufeff#!")):
        source = source.replace("#!", "//", 1)
    outline = outline_of(source, hurry=hurry)
    if plan := _as_object(source, outline, check):
        return plan

    modules = find_module_syntax(source, outline) if b"port" in outline.text else ModuleSyntax()
    text = _overwrite(outline.text, modules.to_parse)
    returns, others = stand_ins_for_returns(text), [*modules.to_check, *_unawait_using(text)]
    checks_in_part = hurry and not others and len(text) <= _PARSED_UNCHECKED
    if (returns or others) and not checks_in_part:
        _require_valid(source, outline.placed([*others, *returns]), check)

    edits, last, offset = outline.placed(modules.to_run), None, 0
    if not returns:
        last, offset = _last_statement(text, lambda: bool(others) or check(source) is None)
    elif statements := parse_statements(text):
        if checks_in_part:
            _check_nested_returns(source, outline, statements, returns, check)
        edits += outline.placed(rewrite_returns(text, statements))
        last = statements[-1]
    elif hurry:  # what was skipped may have been the members of a class, which are no statements
        return transform(source, check, ending)

    for_value: list[Edit] | None = []
    if last:
        start, end = outline.place(offset + last.start_byte), outline.place(offset + last.end_byte)
        for_value = ending(last, source[start:end], check)
        edits += moved(for_value or (), start)
    script, shifts = apply(source, edits)
    declares = any(word.search(source) for word in _DECLARING_WORD_PATTERNS)
    return Plan(script + _UNDEFINED if for_value is None else script, modules.imports, shifts, declares)


def _check_nested_returns(
    source: str, outline: Outline, statements: list[Node], stand_ins: list[Edit], check: Check
) -> None:
    """Spares the engine a second compile of the whole cell. A return that stands alone can hide no error."""
    holders = [each for each in statements if each.type != "return_statement" and returns_in(each)]
    if holders:
        start, end = outline.place(holders[0].start_byte), outline.place(holders[-1].end_byte)
        inside = [edit for edit in outline.placed(stand_ins) if start <= edit.start < end]
        _require_valid(source[start:end], moved(inside, -start), check)


def _as_object(source: str, outline: Outline, check: Check) -> Plan | None:
    braces = _BRACES_ALONE.fullmatch(outline.text)
    if not braces:
        return None
    start, end = map(outline.place, braces.span(1))
    if _CONTROL_BLOCK.match(source, start):  # `{ if (a) {} }` could also be a method
        return None
    script, shifts = apply(source, [Edit(start, start, "("), Edit(end, end, ")")])
    as_object = check(script)
    if not as_object:
        return Plan(script, [], shifts, False)
    # If it is no block either, the reading that got further is the one that was meant.
    as_object = moved_back(as_object, shifts)
    as_block = _error_in(source, outline.placed(stand_ins_for_returns(outline.text)), check)
    if as_block and (as_object.line, as_object.column) > (as_block.line, as_block.column):
        raise as_object
    return None


def _last_statement(outline: bytes, is_valid: Callable[[], bool]) -> tuple[Node | None, int]:
    """And where its positions count from. None if the cell is incomplete, or surely leaves no stray value."""
    if _ONE_DECLARATION.fullmatch(outline):
        return None, 0
    fresh_start = _FRESH_START.match(outline)
    tail = outline[fresh_start.end() :] if fresh_start else outline
    if tail.count(b"{") != tail.count(b"}"):
        tail = outline
    if not _STATEMENT_SIGN.search(tail) or (len(tail) > _PARSED_UNCHECKED and not is_valid()):
        return None, 0
    statements = parse_statements(tail)
    return statements[-1] if statements else None, len(outline) - len(tail)


def _unawait_using(outline: bytes) -> list[Edit]:
    """The engine refuses a top-level `using`, whose scope never ends, but overlooks `await using`."""
    return [Edit(match.start(), match.start() + len("await"), "") for match in _AWAIT_USING.finditer(outline)]


def _overwrite(outline: bytes, edits: list[Edit]) -> bytes:
    text = bytearray(outline)
    for start, end, replacement in edits:
        text[start:end] = replacement.encode().ljust(end - start)
    return bytes(text)


def _require_valid(source: str, stand_ins: list[Edit], check: Check) -> None:
    if error := _error_in(source, stand_ins, check):
        raise error


def _error_in(source: str, stand_ins: list[Edit], check: Check) -> CellSyntaxError | None:
    script, shifts = apply(source, stand_ins)
    error = check(script)
    return error and moved_back(error, shifts)
