"""Rewrites the report of a failed cell so that its author can fix it. Never touches the heap."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(slots=True)
class Failure:
    kind: str  # "syntax" or "exception"
    name: str
    message: str
    stack: str
    file: str | None
    line: int | None
    column: int | None


def explain(failure: Failure, source_of: Callable[[str], str | None]) -> Failure:
    return failure
