"""From a cell's source to what the engine runs. The log caches the result for one runtime."""

from computerd.isolate import engine as quickjs
from computerd.isolate.engine import Thrown
from computerd.isolate.guest import Guest
from computerd.isolate.transform import CellSyntaxError, original_column, transform
from computerd.protocol import records

FLAGS = quickjs.STRICT | quickjs.ASYNC
# One line, which stacks leave out. It calls `adopt` in js/core/scope.js once hoisting is done.
ANNOUNCE = 'void this["\\0"]();\n'


class CompiledImport(records.Record):
    specifier: str
    bindings: list[tuple[str, str]]
    line: int
    column: int


class Compiled(records.Record):
    bytecode: bytes
    declares: bool
    imports: list[CompiledImport] = []
    shifts: list[tuple[int, int, int]] = []


def file_name(position: int) -> str:
    return f"cell-{position}" if position else "exec"


def _syntax_error(guest: Guest, error: Thrown) -> CellSyntaxError:
    return CellSyntaxError(*guest.engine.call(guest.js.parserError, error.value))


def compile_cell(guest: Guest, source: str, position: int) -> Compiled:
    """Raises CellSyntaxError, having run nothing."""

    def to_bytecode(script: str, first_line: str = "\n") -> bytes:
        try:
            return guest.engine.compile(first_line + script, file_name(position), FLAGS)
        except Thrown as error:
            raise _syntax_error(guest, error) from None

    def check(script: str) -> CellSyntaxError | None:
        try:
            to_bytecode(script)
        except CellSyntaxError as error:
            return error
        return None

    plan = transform(source, check)
    try:
        bytecode = to_bytecode(plan.script, ANNOUNCE if plan.declares else "\n")
    except CellSyntaxError as error:
        column = original_column(plan.shifts, error.line, error.column)
        raise CellSyntaxError(error.message, error.line, column) from None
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
