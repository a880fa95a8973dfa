"""Turns a cell into a strict, async, global script whose completion value is the cell's value.

Only what a script cannot say is rewritten, so most cells reach the engine as written. QuickJS alone decides
what is a syntax error: whatever is not understood here is handed to it unchanged.
"""

import re
from collections.abc import Callable

from tree_sitter import Node

from .edits import Edit, apply, original_column
from .endings import Ending
from .module_syntax import ModuleSyntax, find_module_syntax
from .outline import outline as outline_of
from .plan import CellSyntaxError, Check, Import, Plan, Shift
from .returns import rewrite_returns, stand_ins_for_returns
from .statements import parse_statements

__all__ = ["CellSyntaxError", "Check", "Import", "Plan", "original_column", "transform"]

_DECLARING_WORDS = "var|let|const|class|function"
_STATEMENT_WORDS = f"{_DECLARING_WORDS}|if|for|while|switch|try|throw|debugger|return|import|export|using"
# Text without any of these holds nothing but expression statements.
_MAY_HOLD_STATEMENT = re.compile(rf"[{{:#]|\b(?:{_STATEMENT_WORDS})\b", re.ASCII)
_MAY_DECLARE = re.compile(rf"\b(?:{_DECLARING_WORDS})\b", re.ASCII)
_SHEBANG = re.compile("\\A(\ufeff?)#!")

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


def transform(source: str, check: Check, ending: Ending) -> Plan:
    """Raises CellSyntaxError for an error that rewriting would hide. Others are left in the script."""
    if not _MAY_HOLD_STATEMENT.search(source):
        return Plan(source, [], [], False)
    source = _SHEBANG.sub(r"\1//", source)
    outline = outline_of(source)
    if plan := _as_object(source, outline, check):
        return plan

    modules = find_module_syntax(source, outline) if b"port" in outline else ModuleSyntax()
    outline = _overwrite(outline, modules.to_parse)
    return_stand_ins = stand_ins_for_returns(outline)
    if stand_ins := [*modules.to_check, *return_stand_ins, *_unawait_using(outline)]:
        _require_valid(source, stand_ins, check)

    edits, last, offset = modules.to_run, None, 0
    if not return_stand_ins:
        last, offset = _last_statement(outline, lambda: bool(stand_ins) or check(source) is None)
    elif statements := parse_statements(outline):
        edits, last = [*edits, *rewrite_returns(outline, statements)], statements[-1]
    at = offset + last.start_byte if last else 0
    for_value = ending(last, source[at : offset + last.end_byte], check) if last else []
    needs_undefined = for_value is None
    edits = [*edits, *(Edit(at + start, at + end, text) for start, end, text in for_value or ())]
    script, shifts = apply(source, edits) if edits else (source, [])
    declares = _MAY_DECLARE.search(source) is not None
    return Plan(script + _UNDEFINED if needs_undefined else script, modules.imports, shifts, declares)


def _as_object(source: str, outline: bytes, check: Check) -> Plan | None:
    braces = _BRACES_ALONE.fullmatch(outline)
    if not braces or _CONTROL_BLOCK.match(source, braces.start(1)):  # `{ if (a) {} }` could also be a method
        return None
    start, end = braces.span(1)
    script, shifts = apply(source, [Edit(start, start, "("), Edit(end, end, ")")])
    as_object = check(script)
    if not as_object:
        return Plan(script, [], shifts, False)
    # If it is no block either, the reading that got further is the one that was meant.
    as_object = _located(as_object, shifts)
    as_block = _error_in(source, stand_ins_for_returns(outline), check)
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
    return error and _located(error, shifts)


def _located(error: CellSyntaxError, shifts: list[Shift]) -> CellSyntaxError:
    return CellSyntaxError(error.message, error.line, original_column(shifts, error.line, error.column))
