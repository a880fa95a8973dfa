"""Plain advice for the mistakes that come from writing for another language or another platform."""

import re

from .languages import Language

_MARKDOWN = "Send the code alone, without the Markdown fence (```)."
_PYTHON = "This looks like Python: cells are JavaScript."
_TYPESCRIPT, _JSX = "TypeScript", "JSX"  # each language has its own words for these

_FENCE = re.compile(r"\s*+```")
_CONTEXT_CHARACTERS = 200

# Searched for, in order, in the failing line with \0 where the engine stopped.
_BY_LINE = [
    (re.compile(pattern), hint)
    for pattern, hint in [
        (r"^[\s\0]*`\0?`\0?`", _MARKDOWN),
        (r"\0[“”‘’]", "Use straight quotes, not typographic ones."),
        (
            r"^\s*import \0?type \0?[{*\w](?!rom\b)|^[\s\0]*(?:export \0?)?(?:interface|enum|declare) ",
            _TYPESCRIPT,
        ),
        (r"\b(?:type|namespace|declare|abstract|private|public|protected|readonly) +\0\w", _TYPESCRIPT),
        (r"\0(?:as|satisfies|implements) +[\w{\[]|[\w)\]]\0!(?!=)|\w\0\?\s*[:,)]|\w\0<\w", _TYPESCRIPT),
        (r"\0(?:private|public|protected|readonly) +\w|\w<[\w\s,.|\[\]<>\0]+>\0?\(", _TYPESCRIPT),
        (r"^[\s\0]*(?:def|elif|except|class|if|else|for|while|with|try)\b[^{};]*:\s*$", _PYTHON),
        (r"^\s*(?:def \0|from \0[\w.]+ import |import \0[\w.]+(?: as \w+|(?:, *\w+)*)\s*$)", _PYTHON),
        (r"\0#(?: |$)|\blambda \0|\0for \w[\w, ]* in |\bf\0[\"']|\0(?:and|or|is) |\bnot \0", _PYTHON),
        (r"\0<(?:[A-Za-z][\w.-]*[\s/>]|[A-Za-z][\w.-]*$|>|!)", _JSX),
        (
            r"^\s*\{\s*[\"'\w]+\0?:[^;]*\0|^\s*\{\s*[\"'][^\"']*[\"']\0:",
            "To end with an object, put it in parentheses.",
        ),
        (
            r"(?:\b(?:const|let|var) +|[(,{]\s*|^\s*)(?:\.\.\.)?[\w$]+\s*\0:|[)}\]]\s*\0: *[\w{\[]",
            _TYPESCRIPT,
        ),
        (r"\bawait +\0|\bfor +\0await\b", "Inside a function, `await` needs that function to be `async`."),
        (
            r"\bimport +\0.*[\"']",
            "Write import at the top level, or use `await import()`.",
        ),
    ]
]

_BY_SYNTAX_MESSAGE = {
    "import.meta only valid in module code": "A cell is no file: use process.cwd() and the global require().",
    "using declaration is not allowed at the top level of a script": (
        "It would never be disposed, as the session's scope never ends: put it in a { block }, or use const."
    ),
}

_BY_MISSING_NAME = {
    name: hint
    for names, hint in {
        "__dirname __filename": "A cell is no file: use process.cwd(), which is /workspace.",
        "module exports": "A cell exports nothing: its top-level names stay for later cells.",
        "window document localStorage sessionStorage navigator location alert DOMParser XMLHttpRequest": (
            "This is not a browser: there is no DOM, and the global object is globalThis."
        ),
        "Deno Bun": 'Use Node\'s modules instead, such as "node:fs".',
        "WeakRef FinalizationRegistry": "It is left out, since garbage collection cannot be replayed.",
        "ReadableStream WritableStream TransformStream TextDecoderStream": "There are no streams here.",
        "CompressionStream DecompressionStream": 'Use "node:zlib".',
        "print": "Use console.log().",
        "True False None len range": _PYTHON,
        "string number boolean any unknown": _TYPESCRIPT,
    }.items()
    for name in names.split()
}
_BY_EXCEPTION_MESSAGE = {
    "Maximum call stack size exceeded": "Look for a function that calls itself without end, or cyclic data.",
    "too many arguments in function call (only 65535 allowed)": (
        "Do not spread a long array into a call: use reduce() for Math.max, and concat() or a loop for push."
    ),
    "Date value is NaN": "Invalid time value: the date was made from text or a number that is no date.",
    "circular reference": "JSON.stringify cannot convert a circular structure.",
    "empty array": "Reduce of empty array with no initial value: pass one.",
    "cannot convert BigInt to number": "Cannot mix BigInt and other types: use Number() or BigInt().",
    "BigInt are forbidden in JSON.stringify": "Convert it with String() or Number(), in a replacer.",
}
_IMPORTABLE = frozenset({"assert", "fs", "os", "path", "util", "zlib"})
_NOT_EXPORTED_BY_TYPESCRIPT = re.compile(r"(?=.*\.[cm]?ts')(?:Could not find export|The requested module) ")
_ONLY_A_TYPE = "If that is a type, write `import type` or `export type`."
_NOT_DEFINED = re.compile(r"'?([^\s']+)'? is not defined")


def syntax_hint(message: str, source: str, before: str, after: str, language: Language) -> str | None:
    """`before` and `after` are the failing line, split where the engine stopped."""
    if _FENCE.match(source):
        return _MARKDOWN
    if _NOT_EXPORTED_BY_TYPESCRIPT.match(message):
        return _ONLY_A_TYPE
    line = f"{before[-_CONTEXT_CHARACTERS:]}\0{after[:_CONTEXT_CHARACTERS]}"
    hints = (_worded(hint, language) for sign, hint in _BY_LINE if sign.search(line))
    return _BY_SYNTAX_MESSAGE.get(message) or next(filter(None, hints), None)


def _worded(hint: str | None, language: Language) -> str | None:
    return {_TYPESCRIPT: language.type_syntax_hint, _JSX: language.markup_hint}.get(hint or "", hint)


def exception_hint(name: str, message: str, source: str, after: str, language: Language) -> str | None:
    if _FENCE.match(source):  # valid JavaScript, as it happens: an empty template used as a tag
        return _MARKDOWN
    if name == "SyntaxError" and _NOT_EXPORTED_BY_TYPESCRIPT.match(message):
        return _ONLY_A_TYPE
    if name == "ReferenceError" and message.endswith(" is not initialized"):
        return "It is used before its declaration, which also hides an earlier cell's value."
    if name in ("TypeError", "RangeError") and message in _BY_EXCEPTION_MESSAGE:
        return _BY_EXCEPTION_MESSAGE[message]
    missing = _NOT_DEFINED.fullmatch(message) if name == "ReferenceError" else None
    if not missing:
        return None
    variable = missing[1]
    if re.match(rf"{re.escape(variable)}\s*=(?![=>])", after):
        return "Cells are strict: declare it with let or const."
    if variable in _IMPORTABLE:
        return f'If you mean the module: import {variable} from "node:{variable}".'
    return language.misread_call(source, variable) or _worded(_BY_MISSING_NAME.get(variable), language)
