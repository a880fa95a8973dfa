"""From a cell's source to what the engine runs. The log caches the result.

An edition is one way to read a cell. A cell is always read in the edition in which it first ran.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from computerd.isolate import engine as quickjs
from computerd.isolate import runtimes, typescript
from computerd.isolate.conversion import Thrown
from computerd.isolate.diagnose.type_arguments import IsVariable, can_only_be_typed, has_generic_call
from computerd.isolate.guest import Guest
from computerd.isolate.transform import CellSyntaxError, endings, transform
from computerd.isolate.transform.edits import apply, compose, moved_back, original_column
from computerd.isolate.transform.strides import LONG_CHARACTERS
from computerd.protocol import records

FLAGS = quickjs.STRICT | quickjs.ASYNC
# The first line of a cell that declares. Stacks leave it out. It calls `adopt` in js/core/scope.js.
ANNOUNCE = 'void this["\\0"]();\n'


class CompiledImport(records.Record):
    specifier: str
    bindings: list[tuple[str, str]]
    line: int
    column: int
    maybe_types: list[str] = []  # local names that the module need not export


class Compiled(records.Record):
    bytecode: bytes
    declares: bool
    imports: list[CompiledImport] = []
    shifts: list[tuple[int, int, int]] = []


class _Edition(NamedTuple):
    ending: endings.Ending
    is_typed_by_a_call: Callable[[str, IsVariable], bool] | None  # None if it reads no TypeScript at all


_EDITIONS = {
    1: _Edition(endings.expressions, None),
    2: _Edition(endings.expressions_and_branches, can_only_be_typed),
    3: _Edition(endings.expressions_and_branches, has_generic_call),
}


def file_name(position: int) -> str:
    return f"cell-{position}" if position else "exec"


def compile_cell(guest: Guest, source: str, position: int, edition: int) -> Compiled:
    """Raises CellSyntaxError, having run nothing."""
    if _EDITIONS[edition].is_typed_by_a_call:
        return _javascript_or_typescript(guest, source, position, edition)
    return _javascript(guest, source, position, _EDITIONS[edition].ending)


def script_error(guest: Guest, source: str) -> CellSyntaxError | None:
    """For a script that the loader could not compile: the more helpful error, if both readings fail."""
    try:
        typescript.strip(source)
    except CellSyntaxError as as_typescript:
        try:
            guest.engine.compile(f"\n{source}", file_name(0), quickjs.MODULE)
        except Thrown as error:
            return typescript.more_helpful(source, _parser_error(guest, error), as_typescript)
    return None


def is_typed_by_a_call(guest: Guest, source: str, edition: int | None = None) -> bool:
    """Whether code that is also valid JavaScript, such as `new Set<string>(names)`, is read as TypeScript."""
    decide = _EDITIONS[edition or runtimes.differences(guest.version).transform].is_typed_by_a_call
    return bool(decide and decide(source, lambda name: guest.engine.call(guest.js.isVariable, name)))


def _javascript_or_typescript(guest: Guest, source: str, position: int, edition: int) -> Compiled:
    ending = _EDITIONS[edition].ending
    try:
        compiled = _javascript(guest, source, position, ending)
        if not is_typed_by_a_call(guest, source, edition):
            return compiled
        stripped = typescript.strip_cell(source)
    except CellSyntaxError as error:
        stripped = typescript.read_instead(source, error)
    script, shifts = apply(source, stripped.edits)
    try:
        compiled = _javascript(guest, script, position, ending)
    except CellSyntaxError as error:
        raise moved_back(error, shifts) from None
    for each in compiled.imports:
        each.column = original_column(shifts, each.line, each.column)
        each.maybe_types = [local for _, local in each.bindings if local not in stripped.value_names]
    compiled.shifts = compose(shifts, compiled.shifts)
    return compiled


def _javascript(guest: Guest, source: str, position: int, ending: endings.Ending) -> Compiled:
    if len(source) >= LONG_CHARACTERS:
        with contextlib.suppress(CellSyntaxError):  # it may be the hurry's fault, or not the first error
            return _transformed(guest, source, position, ending, hurry=True)
    return _transformed(guest, source, position, ending, hurry=False)


def _transformed(
    guest: Guest, source: str, position: int, ending: endings.Ending, *, hurry: bool
) -> Compiled:
    compiled: dict[str, bytes] = {}  # what was checked is often what runs

    def to_bytecode(script: str, first_line: str = "\n") -> bytes:
        text = first_line + script
        if text not in compiled:
            try:
                compiled[text] = guest.engine.compile(text, file_name(position), FLAGS)
            except Thrown as error:
                raise _parser_error(guest, error) from None
        return compiled[text]

    def check(script: str) -> CellSyntaxError | None:
        try:
            to_bytecode(script)
        except CellSyntaxError as error:
            return error
        return None

    plan = transform(source, check, ending, hurry=hurry)
    try:
        bytecode = to_bytecode(plan.script, ANNOUNCE if plan.declares else "\n")
    except CellSyntaxError as error:
        raise moved_back(error, plan.shifts) from None
    imports = [
        CompiledImport(
            records.well_formed(each.specifier),
            [(records.well_formed(name), local) for name, local in each.bindings],
            each.line,
            each.column,
        )
        for each in plan.imports
    ]
    return Compiled(bytecode, plan.declares, imports, plan.shifts)


def _parser_error(guest: Guest, error: Thrown) -> CellSyntaxError:
    return CellSyntaxError(*guest.engine.call(guest.js.parserError, error.value))
