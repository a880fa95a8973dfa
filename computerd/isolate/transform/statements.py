"""Finds the statements in an outline, with tree-sitter.

Its grammar misreads some valid code, mostly around line breaks. Each such place is first respelled, at the
same length, as something it reads rightly.
"""

import re
from collections.abc import Iterator

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

PARSER = Parser(Language(tree_sitter_javascript.language()))

_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        # Words that it takes for names where they are keywords, or the other way round.
        (rb"for(?<![\w$]for)(\s++)await(?![\w$])", rb"for\1     "),
        (rb"await(?<![\w$]await)(?=[ \t]++using[ \t]++(?!in(?:stanceof)?(?![\w$]))[\w$])", rb"     "),
        (rb"await(?<![\w$]await)(?![\w$])", rb"void "),
        (rb"let(?<![\w$]let)(?![\w$])", rb"var"),
        (rb"using(?<![\w$]using)(?=[ \t]++(?!in(?:stanceof)?(?![\w$]))[\w$])", rb"const"),
        (rb"using(?<![\w$]using)", rb"_____"),
        (rb"async(?<![\w$]async)(?=[ \t]*+\n)", rb"_____"),
        (rb"in(?<![\w$]in)(?=[\w$])(?!stanceof(?![\w$]))", rb"__"),
        # Line breaks that end a statement although the next line starts as if it went on.
        (
            rb"(?<![\w$])((?:return|debugger|(?:break|continue)(?:[ \t]++[\w$]++)?)[ \t]*+)\n(?!\s*+;)",
            rb"\1;",
        ),
        (rb"(=>\s*+\{ *+\}[ \t]*+)\n(?=\s*+[-+(\[`])", rb"\1;"),
        (rb"([\w$)\]][ \t]*+(?:\+\+|--)[ \t]*+)\n(?=\s*+[(\[`])", rb"\1;"),
    ]
]
# A line that ends so ends its statement if the name is being declared, as in `let a, b` and then `[a] = c`.
_MAYBE_DECLARED = re.compile(rb"(?:,|var(?<![\w$]var)(?![\w$]))\s*+[\w$]++(?=[ \t]*+\n\s*+[-+(\[`/])")

_HOLD_STATEMENTS = frozenset(
    {"program", "ERROR", "statement_block", "else_clause", "catch_clause", "finally_clause"}
    | {"switch_body", "switch_case", "switch_default"}
)


def parse_statements(outline: bytes) -> list[Node] | None:
    """The top-level statements that are not empty, or None if tree-sitter does not accept the outline."""
    for pattern, replacement in _RESPELLINGS:
        outline = pattern.sub(replacement, outline)
    program = PARSER.parse(_end_declarations(outline)).root_node
    if program.has_error:
        return None
    return [node for node in program.named_children if node.type != "empty_statement"]


def _end_declarations(outline: bytes) -> bytes:
    """Tries a semicolon after every name that may end a declaration, and keeps those that did."""
    name_ends = [name.end() for name in _MAYBE_DECLARED.finditer(outline)]
    if not name_ends:
        return outline
    text = bytearray(outline)
    for end in name_ends:
        text[end] = ord(";")
    declared = {
        declarator.end_byte
        for node in _walk(PARSER.parse(bytes(text)).root_node)
        if node.type in ("variable_declaration", "lexical_declaration")
        for declarator in node.named_children
        if declarator.child_count == 1
    }
    for end in set(name_ends) - declared:
        text[end] = outline[end]
    return bytes(text)


def returns_in(statement: Node) -> list[Node]:
    """The `return` statements that belong to no function."""
    return [node for node in _walk(statement) if node.type == "return_statement"]


def _walk(root: Node) -> Iterator[Node]:
    """Every statement under `root`, entering no function or class."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if node.type in _HOLD_STATEMENTS or node.type.endswith("_statement"):
            pending += node.named_children
