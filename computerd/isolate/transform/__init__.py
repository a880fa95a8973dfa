"""Turns a cell into a strict async global script with the same lines."""

import re

import tree_sitter
import tree_sitter_javascript

from .plan import CellSyntaxError, Check, Import, Plan

__all__ = ["CellSyntaxError", "Check", "Import", "Plan", "transform"]

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_javascript.language()))


def transform(source: str, check: Check) -> Plan:
    source = re.sub(r"\A\ufeff?(#!.*)?", "", source)
    if source.lstrip().startswith("{") and check(f"({source}\n)") is None:
        return Plan(f"({source}\n)", [], [(1, 2, 1)], False)
    data = bytearray(source.encode("utf-8", "surrogatepass"))
    statements = [n for n in _PARSER.parse(bytes(data)).root_node.named_children if not n.is_extra]
    imports = []
    for node in statements:
        if node.type == "import_statement" and not node.has_error:
            imports.append(_read_import(node))
            span = slice(node.start_byte, node.end_byte)
            data[span] = b";" + re.sub(rb"[^\n]", b" ", data[span])[1:]
    script = data.decode("utf-8", "surrogatepass")
    if statements and statements[-1].type != "expression_statement" and check(script) is None:
        script += "\n;void 0"
    return Plan(script, imports, [], re.search("let|const|class|function|var", script) is not None)


def _read_import(node: tree_sitter.Node) -> Import:
    def text(part: tree_sitter.Node | None) -> str:
        return (part.text or b"").decode("utf-8", "surrogatepass") if part else ""

    bindings = []
    clause = node.named_children[0]
    for part in clause.named_children if clause.type == "import_clause" else ():
        if part.type == "identifier":
            bindings.append(("default", text(part)))
        elif part.type == "namespace_import":
            bindings.append(("*", text(part.named_children[-1])))
        else:
            bindings += [(text(s.children[0]), text(s.children[-1])) for s in part.named_children]
    row, column = node.start_point
    return Import(text(node.child_by_field_name("source"))[1:-1], bindings, row + 1, column + 1)
