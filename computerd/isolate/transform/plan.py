"""What the transform hands to the runtime."""

from collections.abc import Callable
from dataclasses import dataclass


class CellSyntaxError(Exception):
    """Source that is not a cell. `line` and `column` are 1-based, and count as QuickJS does."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message)
        self.message = message
        self.line = line
        self.column = column


# Compiles text as a strict async script, runs nothing, and returns the engine's objection if it has one.
Check = Callable[[str], CellSyntaxError | None]

# (line, column, delta): from that position of the script on, its line is `delta` bytes further right.
Shift = tuple[int, int, int]


@dataclass(slots=True)
class Import:
    specifier: str
    bindings: list[tuple[str, str]]  # (exported name, "default" or "*"; local name)
    line: int
    column: int


@dataclass(slots=True)
class Plan:
    script: str  # keeps every line of the source at its own number
    imports: list[Import]  # blanked out of `script`; the runtime performs them first
    shifts: list[Shift]
    declares: bool  # False only if the script surely declares no global
