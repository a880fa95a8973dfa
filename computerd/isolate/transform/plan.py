"""What the transform hands to the runtime."""

from dataclasses import dataclass
from typing import Protocol


class CellSyntaxError(Exception):
    """Source that is not a cell. `line` and `column` are 1-based, and count as QuickJS does."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message)
        self.message = message
        self.line = line
        self.column = column


class Check(Protocol):
    """Compiles text as a strict async script, runs nothing, and returns the engine's objection if any."""

    def __call__(self, script: str, /) -> CellSyntaxError | None: ...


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
    shifts: list[tuple[int, int, int]]  # (line, column, delta): from there on, `script` is `delta` further right
    declares: bool  # False only if the script surely declares no global
