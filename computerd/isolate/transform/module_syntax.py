"""Finds the `import` and `export` statements of a cell. Malformed ones are left to the engine."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from .edits import Cursor, Edit
from .outline import Outline
from .plan import CellSyntaxError, Import


def _pattern(template: str) -> re.Pattern[bytes]:
    template = template.replace("NAME", r"(?:[A-Za-z_$][\w$]*+)").replace("STRING", r'(?:"\ *+")')
    return re.compile(template.replace("END", r"(?![\w$])").replace("~", r"\s*+").encode(), re.VERBOSE)


_SPECIFIER = r"""
    (?P<specifier>STRING) (?: (?: ~with | [\ \t]*+assert ) ~\{ (?P<attributes>[^{}]*+) \} )?
"""
_STATEMENT_END = r"(?: ~; | (?= [\ \t]*+ (?:\n|\Z) ) )"
_KEYWORD_OR_BRACE = _pattern(r"[{}] | (?<![\w$]) (?:import|export) END")
_IMPORT = _pattern(
    r"""import~ (?:
        (?: (?P<default>NAME) (?: ~,~ (?=[*{]) | (?=~from) ) )?
        (?: \*~as END~ (?P<namespace>NAME) | \{ (?P<named>[^{}]*+) \} | (?(default)|(?!)) )
        ~from~
    )?"""
    + _SPECIFIER
    + _STATEMENT_END
)
_NAMED_IMPORT = _pattern(r"~ (?: (?P<name>NAME|STRING) ~as END~ )? (?P<local>NAME) ~ (?:,|\Z)")
_ATTRIBUTE = _pattern(r"~ (?P<key>NAME|STRING) ~:~ (?P<value>STRING) ~ (?:,~)?")
_EXPORT_FROM = _pattern(
    r"export~ (?: \{\ *+\} | \* (?: ~as END~ (?:NAME|STRING) )? ) ~from~" + _SPECIFIER + _STATEMENT_END
)
_EXPORT_LIST = _pattern(r"export~ \{\ *+\} (?!~from END)" + _STATEMENT_END)
_EXPORT_DECLARATION = _pattern(
    r"""export END (?:
        (?= ~ (?:var|let|const|class|function|async[\ \t]++function) END )
      | ~default END (?= ~ (?: class END~(?!extends END) | (?:async[\ \t]++)? function END~\*?~ ) NAME )
    )"""
)
_EXPORT_DEFAULT = _pattern(
    r"export END~default END (?= (?P<body> ~ (?:class|(?:async[\ \t]++)?function) END )? )"
)
_BRACE = re.compile(rb"[{}]")
_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{0*([\da-fA-F]{1,5})\}|(\r\n|.))", re.DOTALL)
_ESCAPED = dict(zip("0bfnrtv", "\0\b\f\n\r\t\v", strict=True)) | dict.fromkeys(("\n", "\r", "\r\n"), "")

# Does nothing, but the engine accepts it only where a declaration may stand.
_EMPTY_DECLARATION = "let{}=0;"


@dataclass(slots=True)
class ModuleSyntax:
    imports: list[Import] = field(default_factory=list)
    # Three ways to replace the same spans, whose positions are the outline's.
    to_run: list[Edit] = field(default_factory=list)
    to_check: list[Edit] = field(default_factory=list)  # so that the engine judges position and bound names
    to_parse: list[Edit] = field(default_factory=list)  # each no longer than its span

    def replace(self, start: int, end: int, *, run: str, check: str, parse: str) -> None:
        self.to_run.append(Edit(start, end, run))
        self.to_check.append(Edit(start, end, check))
        self.to_parse.append(Edit(start, end, parse))


_Spelling = Callable[[int, int], str]  # the source that a span of the outline stands for


def find_module_syntax(source: str, of_source: Outline) -> ModuleSyntax:
    def spelling(start: int, end: int) -> str:
        return source[of_source.place(start) : of_source.place(end)]

    found, outline = ModuleSyntax(), of_source.text
    cursor, counted = Cursor(), 0
    depth = position = 0
    while token := _KEYWORD_OR_BRACE.search(outline, position):
        start, position = token.span()
        if token[0] in b"{}":
            depth += 1 if token[0] == b"{" else -1
        elif depth:
            continue
        elif statement := _IMPORT.match(outline, start) or _EXPORT_FROM.match(outline, start):
            cursor.advance(spelling(counted, start))
            counted, position = start, statement.end()
            _add_import(found, spelling, statement, cursor)
        elif statement := _EXPORT_LIST.match(outline, start) or _EXPORT_DECLARATION.match(outline, start):
            found.replace(*statement.span(), run=";", check=_EMPTY_DECLARATION, parse="var _;")
        elif statement := _EXPORT_DEFAULT.match(outline, start):
            found.replace(*statement.span(), run=";0,", check=_EMPTY_DECLARATION + "0,", parse="var _;0,")
            if statement["body"]:
                position = _terminate_declaration(found, outline, start)
    return found


def _add_import(found: ModuleSyntax, spelling: _Spelling, statement: re.Match[bytes], at: Cursor) -> None:
    bindings = _bindings(spelling, statement) if statement.re is _IMPORT else []
    if bindings is None:
        raise CellSyntaxError(
            "expecting a list such as { name, other as alias } after import", at.line, at.column
        )
    start, end = statement.span("attributes")
    if statement.string[start:end].strip():
        attribute = _ATTRIBUTE.fullmatch(statement.string, start, end)
        words = attribute and [_value(spelling, attribute, part) for part in ("key", "value")]
        if words != ["type", "json"]:
            raise CellSyntaxError(
                'the only supported import attribute is { type: "json" }', at.line, at.column
            )
    found.imports.append(Import(_value(spelling, statement, "specifier"), bindings, at.line, at.column))
    declaration = f"let {','.join(local for _, local in bindings)};" if bindings else _EMPTY_DECLARATION
    found.replace(*statement.span(), run=";", check=declaration, parse="var _;")


def _bindings(spelling: _Spelling, statement: re.Match[bytes]) -> list[tuple[str, str]] | None:
    bindings = []
    if statement["default"]:
        bindings.append(("default", _value(spelling, statement, "default")))
    if statement["namespace"]:
        bindings.append(("*", _value(spelling, statement, "namespace")))
    position = statement.start("named")
    end = position + len((statement["named"] or b"").rstrip())
    while position < end:
        item = _NAMED_IMPORT.match(statement.string, position, end)
        if not item:
            return None
        bindings.append(
            (_value(spelling, item, "name" if item["name"] else "local"), _value(spelling, item, "local"))
        )
        position = item.end()
    # A name is spliced into generated code, and an escape could have made it anything.
    return bindings if all(_is_name(local) for _, local in bindings) else None


def _is_name(text: str) -> bool:
    return re.sub("[$\u200c\u200d]", "_", text).isidentifier()


def _value(spelling: _Spelling, match: re.Match[bytes], group: str) -> str:
    """What a name or a string literal in the outline spells in the source."""
    start, end = match.span(group)
    text = spelling(start + 1, end - 1) if match[group].startswith(b'"') else spelling(start, end)
    if "\\" not in text:
        return text
    return _ESCAPE.sub(_unescape, text).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _unescape(escape: re.Match[str]) -> str:
    digits = escape[1] or escape[2] or escape[3]
    return chr(int(digits, 16)) if digits else _ESCAPED.get(escape[4], escape[4])


def _terminate_declaration(found: ModuleSyntax, outline: bytes, start: int) -> int:
    """An anonymous function or class ends at its brace. As an expression it needs a semicolon."""
    depth = 0
    for brace in _BRACE.finditer(outline, start):
        depth += 1 if brace[0] == b"{" else -1
        if depth == 0:
            found.to_run.append(Edit(brace.end(), brace.end(), ";"))
            found.to_check.append(Edit(brace.end(), brace.end(), ";"))
            found.to_parse[-1] = Edit(start, brace.end(), "var _;0;")
            return brace.end()
    return len(outline)
