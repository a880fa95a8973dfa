"""What a report may assume of a source, by the edition of `compiler.py`."""

from collections.abc import Callable
from dataclasses import dataclass

from computerd.isolate import typescript

from .type_arguments import misread_call

_NO_TYPESCRIPT = "This looks like TypeScript: cells are plain JavaScript, so remove the type syntax."
_TYPED_FILES = (".ts", ".mts", ".cts")


@dataclass(frozen=True)
class Language:
    without_types: Callable[[str], str]  # every byte stays where it was
    type_syntax_hint: str | None
    markup_hint: str
    misread_call: Callable[[str, str], str | None] = lambda _source, _name: None


_PLAIN = Language(
    str, _NO_TYPESCRIPT, "This looks like JSX or HTML: cells are plain JavaScript, so put markup in a string."
)
_NO_JSX = "This looks like JSX or HTML, which cannot be run: put markup in a string."
_TYPED = Language(typescript.blanked, None, _NO_JSX, misread_call)
_UNTYPED_FILE = Language(
    str, "This looks like TypeScript: end the file's name in .ts, .mts or .cts.", _NO_JSX
)

LanguageOf = Callable[[str], Language]  # by the name of a file, a cell or a script


def in_edition(edition: int) -> LanguageOf:
    if edition == 1:
        return lambda _: _PLAIN
    return lambda file: _UNTYPED_FILE if file.startswith("/") and not file.endswith(_TYPED_FILES) else _TYPED
