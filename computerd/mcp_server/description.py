"""What a model is told of a workspace, made from what the daemon offers."""

import dataclasses
import re
import textwrap
from collections.abc import Callable, Iterator

from computerd.client import wording
from computerd.client.results import FunctionInfo, Offer

MAX_BYTES = 2048  # Claude Code cuts a tool's description at this many characters
MAX_SUMMARY_CHARACTERS = 100
MAX_LIST_BYTES = 130  # of origins, of library modules and of mounts, in the description
Modules = dict[str, list[FunctionInfo]]
INSTRUCTIONS = (
    "computerd gives you one durable workspace: files under /workspace, and JavaScript sessions whose "
    "variables last between calls and across restarts. All its tools see the same files. Only those that you "
    "may use here are listed. Use eval to compute and to call host functions, many in one cell if you can. "
    "Prefer the file tools to a cell for reading, searching and editing text. Call describe for a host "
    "function's signature and docs before you use it. A long answer is cut, and a note in brackets gives the "
    "exact call that reads on: make that call instead of running anything again. Some host functions wait "
    "for a person's approval, which you cannot give."
)
_CELLS = (
    "Run a JavaScript or TypeScript cell in a durable REPL. Top-level variables and imports persist across "
    "calls and restarts, and may be redeclared. Top-level await works. You get console output, "
    "display(value, image bytes or SVG) and the last expression's value. A failed cell leaves variables as "
    "they were, but its finished writes and host calls stay. Keep large data in variables."
)
_CONTAINER = {
    "ws:container": [
        FunctionInfo(
            "exec",
            "(command, {cwd, env, stdin, timeoutMs})",
            "Run a bash shell command on the files, for {exitCode, stdout, stderr}. child_process works too.",
            False,
        )
    ]
}
_READ_ONLY = "This connection is read-only: it can read files, history and variables, but runs no cell."
_IMPORTING = (
    'Host modules: import { f } from "ws:NAME", or import m from "ws:NAME" for m["a-b"]. Await each call.'
)
_SEE_DESCRIBE = (
    'The describe tool has everything in full; {"search": WORDS} finds a function\'s signature and docs.'
)


def of_eval(offer: Offer | None) -> str:
    """The facts come first. Host modules get the room that is left, in as much detail as fits."""
    if offer is None:
        return f"{_CELLS}\n\nThe daemon did not answer: describe lists the modules and limits once it does."
    modules = _callable(offer)
    facts = _joined(_CELLS, _platform(offer, brief=True), _SEE_DESCRIBE)
    room = MAX_BYTES - _size(facts) - _size(f"\n\n{_IMPORTING}\n")
    listing = next(each for each in _listings(modules, room) if _size(each) <= room)
    return _joined(facts, listing and f"{_IMPORTING}\n{listing}")


def in_full(offer: Offer) -> str:
    if offer.read_only:
        return _joined(_READ_ONLY, _mounts(offer, ", ".join))
    return _joined(_CELLS, _platform(offer, brief=False), _in_detail(_callable(offer)))


def matching(offer: Offer, search: str) -> str:
    """The functions whose module, name or doc has every word."""
    words = search.casefold().split()
    found = {
        module: [
            each
            for each in functions
            if all(word in f"{module} {each.name} {each.doc}".casefold() for word in words)
        ]
        for module, functions in (_callable(offer) | (_CONTAINER if offer.container else {})).items()
    }
    text = _in_detail({module: functions for module, functions in found.items() if functions})
    return _joined(text or "No host function matches.")


def size_of(offer: Offer) -> int:
    """About how many bytes the offer's functions take to describe."""
    functions = (each for functions in offer.host_modules.values() for each in functions)
    return sum(100 + len(each.signature) + len(each.doc) for each in functions)


def _size(text: str) -> int:
    return len(wording.printable(text).encode())


def _joined(*paragraphs: str) -> str:
    return wording.printable("\n\n".join(filter(None, paragraphs)))


def _callable(offer: Offer) -> Modules:
    return {name: _without_repeats(functions) for name, functions in offer.host_modules.items() if functions}


def _without_repeats(functions: list[FunctionInfo]) -> list[FunctionInfo]:
    """Leaves out `get-sum` if it is also offered as `get_sum`."""
    offered = set(functions)

    def has_alias(function: FunctionInfo) -> bool:
        alias = re.sub(r"[^A-Za-z0-9$]", "_", function.name)
        return alias != function.name and dataclasses.replace(function, name=alias) in offered

    return [each for each in functions if not has_alias(each)]


def _in_detail(modules: Modules) -> str:
    return f"{_IMPORTING}\n{_indented(modules, _whole)}" if modules else ""


def _indented(modules: Modules, style: Callable[[FunctionInfo], str]) -> str:
    lines = []
    for name, functions in modules.items():
        lines += [name, *(textwrap.indent(style(each), "  ") for each in functions)]
    return "\n".join(lines)


def _listings(modules: Modules, room: int) -> Iterator[str]:
    """Ways to list the modules, each shorter than the one before. The last always fits."""
    if sum(map(len, modules.values())) < room:
        yield from (_indented(modules, style) for style in (_whole, _summary, _heading))
    names = {module: [*map(_name, functions[:room])] for module, functions in modules.items()}
    for share in range(room, 0, -10) if len(modules) < room // 10 else ():
        lines = (f"{module}: {_first(each, share, len(modules[module]))}" for module, each in names.items())
        yield "\n".join(lines)
    yield _first([f"{module} ({len(functions)})" for module, functions in modules.items()], room)


def _first(items: list[str], room: int, total: int = 0) -> str:
    """As many as fit, and a count of the rest."""
    total = total or len(items)
    if len(items) == total <= room and _size(whole := ", ".join(items)) <= room:
        return whole
    shown = []
    room -= len(f"... {total:,} more")
    for item in items:
        if (room := room - _size(item) - 2) < 0:
            break
        shown.append(item)
    return ", ".join([*shown, f"... {total - len(shown):,} more"])


def _name(function: FunctionInfo) -> str:
    return function.name if function.name.replace("$", "_").isidentifier() else wording.quote(function.name)


def _heading(function: FunctionInfo) -> str:
    kind = "  (async iterator: use for await)" * function.yields
    return (
        f"{_name(function)}{function.signature or '(...)'}{kind}{'  (waits for approval)' * function.approve}"
    )


def _whole(function: FunctionInfo) -> str:
    doc = [f"  {line}" for line in function.doc.splitlines() if line.strip()]
    return "\n".join([_heading(function), *doc])


def _summary(function: FunctionInfo) -> str:
    doc = function.doc.strip().partition("\n")[0]
    short = textwrap.shorten(doc[:1000], MAX_SUMMARY_CHARACTERS, placeholder="...")
    return f"{_heading(function)}\n  {short}".rstrip()


def _mounts(offer: Offer, listed: Callable[[list[str]], str]) -> str:
    return f"Read-only folders: {listed(offer.mounts)}." if offer.mounts else ""


def _platform(offer: Offer, *, brief: bool) -> str:
    def listed(items: list[str]) -> str:
        return _first(items, MAX_LIST_BYTES) if brief else ", ".join(items)

    builtins = sorted(offer.builtin_modules + ["child_process"] * offer.container)
    lines = [
        f"This is not Node: no {'' if offer.container else 'subprocesses, npm install, '}sockets or servers. "
        + (
            "Most of its modules work, such as fs, fs/promises, path, crypto, zlib, stream and node:test."
            if brief
            else f"Of its modules these work: {', '.join(builtins)}."
        ),
        "Files are in /workspace, shared by all sessions. Import .js, .ts, .json and packages from there.",
        _mounts(offer, listed),
        'To run bash: child_process, or exec(command, {cwd, env, stdin, timeoutMs}) from "ws:container", '
        "for {exitCode, stdout, stderr}." * offer.container,
        f"fetch can reach only: {listed(offer.egress)}." if offer.egress else "There is no network access.",
        f"A cell has {offer.timeout_ms} ms, or up to {offer.max_timeout_ms} with timeout_ms. "
        "Timers do not hold a cell open unless awaited.",
        f"Library modules: {listed(offer.source_modules)}." if offer.source_modules else "",
    ]
    return "\n".join(filter(None, lines))
