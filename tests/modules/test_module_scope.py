"""What a module sees, how it may be named, and what it says when it fails."""

import pytest

from computerd.calls.imports import OPERATIONS
from computerd.calls.operation import OperationContext
from computerd.errors import GuestError
from computerd.isolate.natives.modules import prepare

USES_GLOBALS = """() => [new Map([[1, 2]]).size, typeof process.cwd, ({ URL }).URL.canParse('a:b'),
    typeof window, typeof define, ((Map) => Map)('local')]"""
SHADOWS = "const Map = 3, URL = 'text', window = 7; function process() {} function define() {}"


@pytest.mark.parametrize("declared_first", [True, False])
@pytest.mark.parametrize("head", ["export default ", "module.exports = "])
async def test_a_cells_names_do_not_reach_modules(head, declared_first, write, js):
    await write({"uses.js": head + USES_GLOBALS})
    for cell in [SHADOWS, "import uses from './uses.js'"][:: 1 if declared_first else -1]:
        await js(cell)
    assert await js("uses()") == [1, "function", True, "undefined", "undefined", "local"]


async def test_commonjs_calls_are_plain_calls(write, js):
    await write(
        {
            "calls.cjs": """globalThis.receiver = function () { 'use strict'; return typeof this };
                module.exports = (done) => [receiver(), receiver`a`, receiver?.(), done?.(1) ?? 'none']"""
        }
    )
    assert await js("require('./calls.cjs')()") == ["undefined", "undefined", "undefined", "none"]


@pytest.mark.parametrize("head", ["export default ", "module.exports = "])
async def test_a_module_shares_the_language_with_cells_and_none_of_their_names(head, write, js):
    made = (
        "[[], {}, /a/, () => {}, (async () => {})(), (function () { try { mine } catch (e) { return e } })()]"
    )
    await write({"makes.js": f"{head}() => {made}"})
    await js("import make from './makes.js'; const mine = 1")
    kinds = "[Array, Object, RegExp, Function, Promise, ReferenceError]"
    assert await js(f"make().map((each, i) => each.constructor === {kinds}[i])") == [True] * 6


async def test_an_implicit_global_does_not_overwrite_a_cells_name(write, js):
    await write({"sloppy.js": "total = 5; module.exports = total"})
    assert await js("let total = 1; [require('./sloppy'), total]") == [5, 1]


@pytest.mark.parametrize(
    "marked",
    [
        "'é'; new @URL(@URL.x); a.URL; ({ URL: 1, URL() {} }); 'URL'; `URL ${@URL}`; /URL/; // URL",
        "URL; var URL",
        "URL; { { var URL } }",
        "@URL; { let URL; URL } @URL; function f() { URL; { var URL } }",
        "@URL; (URL) => URL; URL => URL; (a = @URL) => a; ({ a: [...URL] }) => URL; ({ URL = 1 }) => URL",
        "const { URL: a, [@URL]: b = @URL } = c; [@URL] = d; @URL++",
        "try { @URL } catch (URL) { URL } for (const URL of a) URL; for (@URL in a); for (let URL; ; ) URL",
        "(function URL() { URL }); (class URL { a = URL }); class A extends @URL { static { var URL } } @URL",
        "switch (@URL) { case 1: class URL {} default: URL } { function URL() {} }",
        "import { URL } from 'url'; URL; export { URL }",
        "import { URL as a } from 'url'; export { a as URL }; export * as URL from 'b'; export default @URL",
        "import * as URL from 'url'; URL",
        "import { null as a } from 'b'; export { a as void, a as catch }; @URL",
        "typeof @window; window.a",
        "const globalThis = {}; URL",
    ],
)
def test_only_free_mentions_are_respelled(marked):
    text = marked.replace("@", "")
    assert (prepare(text, "URL")["text"] or text) == marked.replace("@", "globalThis.")


async def test_lenient_forms(write, js):
    await write(
        {
            "package.json": {"type": "commonjs"},
            "lib/index.js": """import { made } from './dynamic'; import data, { n } from './data.json';
                export default [made, data, n, require('./dynamic').made]""",
            "lib/dynamic.js": "exports['ma' + 'de'] = 1",
            "lib/data.json": {"n": 2},
            "lib/nothing.cjs": "module.exports = undefined",
        }
    )
    assert await js("import v from './lib'; v") == [1, {"n": 2}, 2, 1]
    assert await js("import { made } from '/workspace/lib/dynamic'; made") == 1
    assert await js("import none from 'file:///workspace/lib/nothing.cjs'; typeof none") == "undefined"


# Each cell, and what its error must say.
FAILURES = [
    ("import 'left-pad'", ["'left-pad'", "npm install left-pad", "computerd fs put"]),
    ("require('@a/b/c')", ["npm install @a/b`"]),
    ("import 'needs.js'", ["Did you mean './needs.js'?"]),
    ("import './needs.js'", ["'./absent.js' (needed by /workspace/needs.js)"]),
    ("import './typed.tsx'", ["compile it to JavaScript"]),
    ("import './barrel.ts'", ["'Row' in module '/workspace/row.ts'", "export type"]),
    ("require('./bad.json')", ["/workspace/bad.json"]),
    ("import './attribute.js'", ["only import attribute"]),
    ("import { absent } from './bad.cjs'", ["export named 'absent'"]),
    ("import './unlinked.js'", ["'absent' in module '/workspace/unlinked.js'"]),
    ("import './spawns.js'", ["'node:absent' (needed by /workspace/spawns.js)"]),
    ("require('a\\0b')", ["null byte"]),
    ("require('./\\ud800')", ["Cannot find module"]),
    ("require('x'.repeat(1e5))", ["at most 4095"]),
    ("require(1)", ["must be of type string"]),
    ("import 'loop'", ["Cannot find package 'loop'"]),
    (
        "import { transform } from 'esbuild'; transform('')",
        ["esbuild.transform", "native", "npx esbuild"],
    ),
    ("require('esbuild').default.buildSync({})", ["esbuild.buildSync", "npx esbuild"]),
    ("import ts from 'typescript'; ts.version && ts.ScriptTarget", ["native program", "typescript@5"]),
    ("import 'typescript/dist/api/sync/client.js'", ["TypeScript 7", "npx tsc"]),
    ("import 'deep'", ["nested too deeply", "deep/package.json"]),
]


async def test_a_failure_says_what_to_do(write, repl):
    await write(
        {
            "needs.js": "import './absent.js'",
            "typed.tsx": "let a: number",
            "barrel.ts": "export { Row } from './row'",
            "row.ts": "export interface Row {} export const one = 1",
            "bad.json": "{",
            "unlinked.js": "import { absent } from './unlinked.js'",
            "spawns.js": "require('node:absent')",
            "bad.cjs": "module.exports = 5",
            "attribute.js": "import a from './bad.cjs' with { type: 'text' }",
            "node_modules/esbuild/package.json": {"main": "lib/main.js"},
            "node_modules/esbuild/lib/main.js": "exports.transform = exports.buildSync = () => {}",
            "node_modules/typescript/package.json": {"main": "lib/version.cjs"},
            "node_modules/typescript/lib/version.cjs": "exports.version = '7.1.2'",
            "node_modules/typescript/dist/api/sync/client.js": "export class Client {}",
            "node_modules/loop": "-> loop",
            "node_modules/deep/package.json": '{"exports":' + "[" * 99 + '"./a.js"' + "]" * 99 + "}",
        }
    )
    for code, parts in FAILURES:
        message = (await repl.eval(code)).error.message
        assert [part for part in parts if part not in message] == [], message


@pytest.mark.parametrize("head", ["export const a = 1;", "exports.a = 1;     "])
async def test_stacks_hold_the_files_own_positions(head, write, repl):
    await write({"fails.js": head + " Math.abs(JSON); absent();"})
    assert "/workspace/fails.js:1:37" in (await repl.eval("import './fails.js'")).error.stack


@pytest.mark.parametrize("head", ["export const a = 1;", "exports.a = 1;     "])
@pytest.mark.parametrize("fault", ["absent()", "null.x", "throw new Error()", "[].q()"])
async def test_columns_of_the_first_line_are_counted_like_the_rest(head, fault, write, repl):
    await write({"first.js": f"{head} {fault}", "second.js": f"\n{head} {fault}"})
    first, second = [(await repl.eval(f"import './{name}.js'")).error for name in ("first", "second")]
    assert (first.line, second.line, first.column) == (1, 2, second.column)


async def test_a_syntax_error_names_its_file_and_line(write, repl):
    await write({"a.js": "exports.a = 1;\nlet b = ;", "b.js": "export const a = 1;\nlet b = ;"})
    for name in ("a.js", "b.js"):
        error = (await repl.eval(f"import './{name}'")).error
        assert error.name == "SyntaxError"
        assert f"/workspace/{name}:2:" in error.stack


async def test_configured_source_modules(replaying_ws):
    ws = replaying_ws
    await ws.fs.write_file("/workspace/one.json", b"1")
    assert (await ws.repl("main").eval("import { two } from 'ws:math'; two")).value == 2
    assert (await ws.exec("import { two } from 'ws:math'; export default (n) => n * two", input=4)).value == 8


async def test_the_depth_of_imports_is_limited(write, js):
    await write({f"{n}.mjs": f"export {{ v }} from './{n - 1}.mjs'" for n in range(2, 302)})
    await write({"1.mjs": "export const v = 1"})
    assert (
        await js("import('./301.mjs').catch(String)") == "RangeError: Imports are nested more than 300 deep"
    )
    assert await js("(await import('./300.mjs')).v") == 1


@pytest.mark.parametrize("form", ["import", "import * as all from"])
async def test_the_depth_of_loads_within_loads_is_limited(form, write, js):
    await write({f"{n}.mjs": f"{form} './{n}.cjs'" for n in range(70)})
    await write({f"{n}.cjs": f"require('./{n + 1}.mjs')" for n in range(70)})
    assert "nested more than 300 deep" in await js("import('./0.mjs').catch(String)")


async def test_the_size_of_a_package_json_is_limited(write, js):
    for name, size in (("fits", 2 << 20), ("large", (2 << 20) + 1)):
        await write({f"{name}/package.json": "{}".ljust(size), f"{name}/index.js": "module.exports = 1"})
    assert await js("require('./fits')") == 1
    assert await js("import('./large').catch((error) => error.code)") == "ERR_INVALID_PACKAGE_CONFIG"


@pytest.mark.parametrize("operation", OPERATIONS.values())
@pytest.mark.parametrize(
    "args", [[1], ["relative", "a", "import"], ["/", b"a", "import"], ["/", "a", []], [[]]]
)
def test_a_malformed_request_is_refused(operation, args):
    with pytest.raises(GuestError, match="Malformed"):
        operation.run(OperationContext(None, 0, 0, 0, {}, {}), args)
