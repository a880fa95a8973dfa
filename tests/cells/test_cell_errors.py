"""A failed cell's report points at the user's own text and says how to mend it."""

import pytest


def marked(code):
    """Splits off the ▶ that marks where the error belongs."""
    lines = code[: code.index("▶")].replace("\r\n", "\n").split("\n")
    return code.replace("▶", ""), (len(lines), len(lines[-1]) + 1)


@pytest.mark.parametrize(
    "code",
    [
        "▶missing",
        "1 + ▶missing",
        "'📦é'; 1 + ▶missing",
        "#!/bin/node\r\nconst t = `a\r\nb`\r\n  ▶missing",
        "import {\n  sep as é\n} from 'node:path'; await 0; ▶missing",
        "export default ▶missing",
        "if (false) return 1; if (true) return 2 + ▶missing",
        "if (false) return 1; ▶missing",
        "{ a: 1, b: ▶missing }",
        "function f() {\n\treturn ▶missing\n}\n[1].map(f)",
        "const o = { a: {} }\no\n  .a\n  .b\n  .▶c",
        "const o = {}\no.▶nope(\n  1,\n  o,\n)",
        "const none = null\n\nconst ▶{ a } = none",
        "const ▶[a] = 5",
        "const text = '{\\n\\n\\n?'\nJSON.parse(▶text)",
    ],
)
async def test_position_of_an_exception(repl, code):
    source, position = marked(code)
    error = (await repl.eval(source)).error
    assert (error.kind, error.line, error.column) == ("exception", *position)


@pytest.mark.parametrize(
    "code",
    [
        "const é = [1 ▶2]",
        "import a from 'node:path'; return [1 ▶2]",
        "import {\n a\n} from 'x'\nif (a) return\nexport const b = (1 ▶2)",
        "if (1) return; f(▶;",
        "{ a: 1, b: 2, c ▶3 }",
        "if (x)▶",
        "1; const a▶",
        "1; x =▶",
        "if (1) ▶import a from 'node:path'",
        "1 ▶import a from 'node:path'",
        "1 ▶return 2",
        "1;\n▶import a from './a' with { type: 'css' }",
        "▶import { a b } from 'node:path'",
        "class A { static { ▶return } }",
        "▶}; {",
        "return ▶`never closed",
    ],
)
async def test_position_of_a_syntax_error(repl, code):
    source, position = marked(code)
    error = (await repl.eval(source)).error
    assert (error.kind, error.name, error.line, error.column) == ("syntax", "SyntaxError", *position)


async def test_the_stack_shows_the_line_of_the_cell_that_defined_the_function(repl, js):
    await js("// one\nfunction total(o) { return '合' + o.sum() }")
    stack = (await repl.eval("\n\n'é'; total(NaN)")).error.stack.split("\n")
    assert stack[:5] == [
        "cell-1:2",
        "function total(o) { return '合' + o.sum() }",
        " " * 36 + "^",
        "",
        "TypeError: o.sum is not a function",
    ]
    assert "total (cell-1:2:36)" in stack[5]
    assert "cell-2:3:12" in stack[6]


async def test_a_long_line_is_cut_around_the_caret(repl):
    error = (await repl.eval(f"[{'1, ' * 5000}missing{', 1' * 5000}]")).error
    _, line, caret = error.stack.split("\n")[:3]
    assert len(line) < 130
    assert line[caret.index("^") :].startswith("missing")
    assert error.column == 15002


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("api.fecth(n, 'x')", "api.fecth is not a function"),
        ("api.合计()", "api.合计 is not a function"),
        ("n()", "n is not a function"),
        ("api?.['no'](1)", "api?.['no'] is not a function"),
        ("api.self(n).nope(x => x)", "api.self(...).nope is not a function"),
        ("console.log(api.nope(n + 1))", "api.nope is not a function"),
        ("function f() {}\napi.nope(f())", "api.nope is not a function"),
        ("api.nope(api.self())", "api.self or api.nope is not a function"),
        ("new api.self(n)", "api.self is not a constructor"),
        ("[1].map(n)", "a value given to [1].map is not a function"),
        ("throw new TypeError('not a function')", "not a function"),
    ],
)
async def test_the_callee_is_named(repl, js, code, message):
    await js("const api = { self() { return this } }, n = 1")
    assert (await repl.eval(code)).error.message == message


HINTS = {
    "Markdown": ["```js\nconst a = 1\n```", "```\n`a`\n```", "const a = 1\n```"],
    "JSX": ["const view = <p>hello</p>"],
    "Python": [
        "def f(x):\n    return x",
        "import numpy as np",
        "for row in rows:\n    pass",
        "# note",
        "len([])",
    ],
    "console.log": ["print(1)"],
    "process.cwd": ["__dirname"],
    "browser": ["document.title", "window.x = 1"],
    "declare it": ["total = 1"],
    "before its declaration": ["const rows = rows.slice(1)"],
    "node:fs": ["fs.readFileSync('a')"],
    "`async`": ["function f() { await g() }"],
    "top level": ["if (1) {\n  import a from 'node:path'\n}"],
    "never be disposed": ["using r = null", "await using r = null"],
    "parentheses": ["const a = 1;\n{ a: 1, b: 2 }"],
}


@pytest.mark.parametrize("hint", HINTS)
async def test_hints(repl, hint):
    for code in HINTS[hint]:
        assert hint in (await repl.eval(code)).error.message, code


async def test_a_fault_in_an_imported_file_shows_that_file(ws, repl):
    await ws.fs.write_file("/workspace/typed.js", b"// one\nexport const f = (n: number) => n")
    error = (await repl.eval("import { f } from './typed.js'")).error
    assert "TypeScript: end the file's name in .ts" in error.message
    assert error.stack.startswith("/workspace/typed.js:2\nexport const f")


async def test_ordinary_mistakes_get_no_hint(repl):
    for code in [
        "f(1, 2",
        "const o = { a: 1 b: 2 }",
        "const o = {\n  a: 1\n  b: 2\n}",
        "a ? b",
        "if (a) {",
        "nope",
    ]:
        assert ". " not in (await repl.eval(code)).error.message, code


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("throw 42", "42"),
        ("throw Symbol('odd')", "odd"),
        ("throw [{ why: 'nested' }]", "nested"),
        ("await Promise.reject(new URIError('late'))", "late"),
        ("JSON.parse('{')", ""),
        ("throw { get message() { throw 1 } }", ""),
    ],
)
async def test_anything_can_be_thrown(repl, code, text):
    error = (await repl.eval(code)).error
    assert error.kind == "exception"
    assert text in error.message


@pytest.mark.parametrize(
    "compiler",
    [
        "eval",
        "globalThis['ev' + 'al']",
        "Function",
        "(() => {}).constructor",
        "(async () => {}).constructor",
        "(function* () {}).constructor",
        "(async function* () {}).constructor",
        "Object.getPrototypeOf((async () => {}).constructor)",
        "console.log.constructor",
        "(code => Reflect.construct(Function, [code]))",
        "(code => new (class extends Function {})(code))",
        "(code => eval(code))",
    ],
)
async def test_text_cannot_become_code(repl, compiler):
    error = (await repl.eval(f"{compiler}('1')")).error
    assert (error.kind, error.name) == ("exception", "EvalError")


@pytest.mark.parametrize(
    "code",
    [
        "1\nthrow 'text'",
        "function f() {\n  throw { status: 429 }\n}\nf()",
        "await require('fs').promises.readdir('.')\nthrow null",
        "Error.stackTraceLimit = 0\nnull.x",
        "Error.prepareStackTrace = () => 'mine'\nnull.x",
        "1\nthrow Object.assign(new Error('a'), { stack: 'replaced' })",
    ],
)
async def test_a_failure_without_a_usable_stack_still_has_its_line(repl, code):
    assert (await repl.eval(code)).error.line == 2


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("Math.max(...new Array(1e5).fill(1))", "reduce()"),
        ("new Date('n/a').toISOString()", "Invalid time value"),
        ("const a = {}; a.a = a; JSON.stringify(a)", "circular structure"),
        ("[].reduce((a, b) => a + b)", "no initial value"),
        ("1n + 1", "Cannot mix BigInt"),
        ("(function f() { f() })()", "calls itself"),
        ("/(a)/.test('a'); RegExp.$1", "RegExp.$1 is not supported"),
    ],
)
async def test_a_terse_message_gets_advice(repl, code, advice):
    assert advice in (await repl.eval(code)).error.message


async def test_an_aggregate_error_shows_its_members(repl):
    assert (
        "Error: inner" in (await repl.eval("await Promise.any([Promise.reject(Error('inner'))])")).error.stack
    )


async def test_a_users_error_code_is_not_taken_for_a_limit(repl):
    error = (await repl.eval("throw Object.assign(new Error('x'), { code: 'ERR_MAX_RETRIES' })")).error
    assert (error.kind, error.code) == ("exception", "ERR_MAX_RETRIES")
