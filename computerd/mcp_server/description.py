"""What a model is told of a workspace, made from what the daemon offers."""

import dataclasses
import re
import textwrap
from collections.abc import Callable

from computerd.client import render
from computerd.client.results import FunctionInfo, Offer

MAX_MODULE_CHARACTERS = 12_000
MAX_SUMMARY_CHARACTERS = 150
INSTRUCTIONS = (
    "computerd gives you one durable workspace: files under /workspace, and JavaScript sessions whose "
    "variables last between calls and across restarts. Use eval to compute and to call host functions, many "
    "in one cell if you can. Use grep, read_file and edit_file for files, and sh, where it is listed, for "
    "programs such as git and npm. All of them see the same files. Call describe to learn what this "
    "workspace offers, before you use a host function. A long answer is cut, and a note in brackets gives "
    "the exact call that reads on: make that call instead of running anything again. Some host functions "
    "wait for a person's approval, which you cannot give."
)
_CELLS = (
    "Run a JavaScript or TypeScript cell in a durable REPL. Top-level variables, functions and imports "
    "persist between calls and across restarts, and may be redeclared. Top-level await works. The last "
    "expression is the value (shown after =>); "
    "console output and display(value or PNG/JPEG bytes) come back too. A cell that "
    "fails leaves variables as they were, but its finished file writes and host calls stay. Keep large data "
    "in variables and return only what you need. The describe tool has this text in full."
)
_IMPORTING = (
    'Host modules: import { f } from "ws:NAME", or import m from "ws:NAME" for m["any-name"]. '
    "Functions return promises; Promise.all runs them at once."
)


def of_eval(offer: Offer | None) -> str:
    """Some clients cut a description short, so what a model cannot guess comes early."""
    if offer is None:
        return f"{_CELLS}\n\nThe daemon did not answer: describe lists the modules and limits once it does."
    for style in _whole, _summary, _name:
        if len(modules := _host_modules(offer.host_modules, style)) <= MAX_MODULE_CHARACTERS:
            break
    else:
        counts = (
            f"{name} ({render.count(len(each), 'function')})" for name, each in offer.host_modules.items()
        )
        modules = f"{_IMPORTING}\n{render.clip(', '.join(counts), MAX_MODULE_CHARACTERS)}"
    if style is not _whole:
        modules += '\nShortened: describe {"search": TEXT} gives whole signatures and docs.'
    return _joined(_CELLS, modules, _platform(offer))


def in_full(offer: Offer) -> str:
    return _joined(_CELLS, _host_modules(offer.host_modules, _whole), _platform(offer))


def matching(offer: Offer, search: str) -> str:
    """The functions whose module, name or doc has every word."""
    words = search.casefold().split()
    found = {
        module: [
            each
            for each in functions
            if all(word in f"{module} {each.name} {each.doc}".casefold() for word in words)
        ]
        for module, functions in offer.host_modules.items()
    }
    text = _host_modules({module: functions for module, functions in found.items() if functions}, _whole)
    return _joined(text or "No host function matches.")


def _joined(*paragraphs: str) -> str:
    return render.printable("\n\n".join(filter(None, paragraphs)))


def _host_modules(modules: dict[str, list[FunctionInfo]], style: Callable[[FunctionInfo], str]) -> str:
    if not modules:
        return ""
    lines = [_IMPORTING]
    for name, functions in modules.items():
        lines += [name, *(textwrap.indent(style(each), "  ") for each in _without_repeats(functions))]
    return "\n".join(lines)


def _without_repeats(functions: list[FunctionInfo]) -> list[FunctionInfo]:
    """Leaves out `get-sum` if it is also offered as `get_sum`."""
    offered = set(functions)

    def has_alias(function: FunctionInfo) -> bool:
        alias = re.sub(r"[^A-Za-z0-9$]", "_", function.name)
        return alias != function.name and dataclasses.replace(function, name=alias) in offered

    return [each for each in functions if not has_alias(each)]


def _name(function: FunctionInfo) -> str:
    return function.name if function.name.replace("$", "_").isidentifier() else render.quote(function.name)


def _heading(function: FunctionInfo) -> str:
    kind = "  (async iterator: use for await)" if function.yields else ""
    return f"{_name(function)}{function.signature or '(...)'}{kind}"


def _whole(function: FunctionInfo) -> str:
    doc = [f"  {line}" for line in function.doc.splitlines() if line.strip()]
    return "\n".join([_heading(function), *doc])


def _summary(function: FunctionInfo) -> str:
    doc = function.doc.strip().partition("\n")[0]
    return f"{_heading(function)}\n  {render.clip(doc, MAX_SUMMARY_CHARACTERS)}".rstrip()


def _platform(offer: Offer) -> str:
    lines = [f"Library modules: {', '.join(offer.source_modules)}."] if offer.source_modules else []
    lines += [
        f"fetch can reach only: {', '.join(offer.egress)}."
        if offer.egress
        else "There is no network access.",
        "This is not Node: no subprocesses, sockets, servers or npm install. Of its modules these work: "
        f"{', '.join(offer.builtin_modules)}.",
        "Files are in /workspace, shared by all sessions; import or require .js, .ts and .json files, "
        "and packages in node_modules, from there.",
        f"A cell has {offer.timeout_ms} ms, or up to {offer.max_timeout_ms} with timeout_ms. "
        "Timers do not hold a cell open unless awaited.",
    ]
    return "\n".join(lines)
