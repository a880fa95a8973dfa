"""TypeScript in cells and scripts."""

import contextlib
import shutil
import sqlite3

import pytest

from tests.cells.test_cell_errors import marked

VALUES = {
    "interface R { id: number }\nconst first = <T,>(a: T[]): T => a[0]!; first<R>([{ id: 4 }]).id": 4,
    "const n: number = await 3; if (n > 2) return n satisfies number; 0": 3,
    "try { throw new Error('x') } catch (e: unknown) { (e as Error).message }": "x",
    "{ a: 1 as number, b: <any>'📦' }": {"a": 1, "b": "📦"},
    "enum C { R, G = 5, B, S = `s`, T = S, 'u-v' = G | B, C = 9 }; C": {
        **{"R": 0, "G": 5, "B": 6, "S": "s", "T": "s", "u-v": 7, "C": 9},
        **{"0": "R", "5": "G", "6": "B", "7": "u-v", "9": "C"},
    },
    "const enum C { X }; const enum C { Y = 3, }; [C.X, C.Y]": [0, 3],
    "1; enum C { X }": None,
    "class P { z = 1; constructor(private a: number, readonly b = 2) {} }; JSON.stringify(new P(0))": (
        '{"a":0,"b":2,"z":1}'
    ),
    "class P { f = () => this.a; constructor(public a: number) {} }; new P(5).f()": 5,
    """abstract class A { abstract area(): number; abstract n: string;
         declare d: 1; size() { return this.area() } }
       class B extends A { constructor(private s: number) { super() } override area() { return this.s ** 2 } }
       [new B(3).size(), Object.keys(new B(3))]""": [9, ["s"]],
    "function f(a: string): string\nfunction f(a: number): number\nfunction f(a: any) { return a }\nf(2)": 2,
    "declare const d: number; declare function g(); declare global { namespace N { let a } } typeof d": (
        "undefined"
    ),
    """namespace U { export const a = 1, f = (x: number) => x >= a
         export namespace V.W { export enum E { A } } }
       namespace U { export function g() { return 3 } const hidden = 1 }
       [Object.keys(U), U.f(2), U.V.W.E.A, U.g()]""": [["a", "f", "V", "g"], True, 0, 3],
    "function f() { return 1 }\nnamespace f { export const a = 2 }\nf() + f.a": 3,
    "namespace M { export type A = 1 }\ntype B = 1\nnamespace M { export const a = 1 }\nM": {"a": 1},
    "namespace T { export type A = 1 }; typeof T": "undefined",
    "const text: string = `\nnamespace N {\n}`; text": "\nnamespace N {\n}",
    "import path = require('node:path'); path.sep": "/",
    "import type A from 'nowhere'; import { type B, sep, C } from 'node:path'; let c: C; sep": "/",
    # Without semicolons.
    "const a = [1] as number[]\n[a[0]]": [1],
    "const a = 1\ntype A = 1\n[a]": [1],
    "const a = 1\nimport type A from 'a'\n[a]": [1],
    "class G { get: number\n f() { return 1 } }; new G().f()": 1,
    "function f() { return <number>\n5 }; f()": 5,
    # Valid JavaScript keeps its meaning.
    "const a = 1, b = 2, type = 3; [a < b > (0), type]": [True, 3],
}


async def test_values(repl):
    for code, value in VALUES.items():
        result = await repl.eval(code)
        assert (result.error, result.value, result.logs.entries) == (None, value, []), code


async def test_a_later_cell_redeclares_and_uses_what_was_imported(js):
    await js("import { sep } from 'node:path'; enum E { A }; interface I {}; class K implements I { a = 1 }")
    assert await js("enum E { B }; interface I { b: 1 }; class K { b = 2 }; [E, { ...new K() }, sep]") == [
        {"0": "B", "B": 0},
        {"b": 2},
        "/",
    ]


async def test_a_cell_in_javascript_can_name_a_type_in_an_import(ws, repl, js):
    await ws.fs.write_file("/workspace/rows.ts", b"export interface Row {}\nexport const n: number = 1")
    assert await js("import { Row, n } from './rows.ts'; n") == 1
    assert "export named 'Rwo'" in (await repl.eval("import { Rwo } from './rows.ts'")).error.message


async def test_a_file_passes_on_types(ws, repl, js):
    for name, text in {
        "a": "export type A = 1; export type B = 2; export type C = 3; export const n = 1",
        "b": "import { A, type B, n } from './a'; import type { C } from './a'\n"
        "export type { A }; export { B as D, n, C }",
        "c": "export { A } from './a'",
    }.items():
        await ws.fs.write_file(f"/workspace/{name}.ts", text.encode())
    assert await js("({ ...await import('./b.ts') })") == {"n": 1}
    assert "`export type`" in (await repl.eval("import './c.ts'")).error.message


SYNTAX_ERRORS = {
    "const é: '📦' = ▶;": "Unexpected token",
    "enum E { A, B }; const a: number = 1; const a ▶= 2": "redefinition",
    "const f = async <T>(x: T) => {\n  foo ▶bar }": 'expected ";"',
    "function f(a: number) {▶": "Unexpected end of input",
    "const a = { b: 1 ▶c }": "Unexpected identifier 'c'",
    "const view = ▶<p>hello</p>": "JSX",
    # Sucrase alone would drop these, or pass them on.
    "f(size▶: 1)": "Unexpected token ':'",
    "▶function f(a)": "no body",
    "class A { ▶@logged m() {} }": "Decorators are not supported",
    "class A { constructor(▶@Inject() b: B) {} }": "Decorators are not supported",
    "namespace N { ▶export let a = 1 }": "cannot export a variable",
    "class A { b = ▶this.a; constructor(private a: number) {} }": "not set until the constructor runs",
}
EXCEPTIONS = {
    "enum E { A, B }; const é: string = '📦' + ▶missing": "missing is not defined",
    "enum E { A, B = ▶missing }": "missing is not defined",
    "class P { constructor(private a: number) { (a as any).no.▶pe() } }; new P(1)": "property 'pe'",
    "class Q { constructor(public a: {}) {} m(): void { this.a!.▶f<1>(1) } }; new Q({}).m()": (
        "this.a.f is not a function"
    ),
    "namespace N { export const a = 1; export const b = ▶missing }": "missing is not defined",
}


@pytest.mark.parametrize("kind", ["syntax", "exception"])
async def test_errors_are_where_the_user_wrote_them(ws, repl, kind):
    for code, message in (SYNTAX_ERRORS if kind == "syntax" else EXCEPTIONS).items():
        source, position = marked(code)
        for error in (await repl.eval(source)).error, (await ws.exec(source)).error:
            assert (error.kind, error.line, error.column) == (kind, *position), code
            assert message in error.message, code


async def test_a_caught_stack_has_the_users_columns(js):
    source, (line, column) = marked(
        "enum E { A }; if (!E) return 1; enum F { B }; try { ▶missing as 1 } catch (e) { return e.stack }"
    )
    assert (await js(source)).endswith(f"at cell-1:{line}:{column}")


async def test_comparisons_that_look_like_a_generic_call_are_warned_of(repl):
    result = await repl.eval("const a = 1, b = 2, c = 3; [a<b,c>(4)]")
    assert result.value == [True, False] and "leave out the <b,c>" in result.logs.entries[0].text
    assert (await repl.eval("a<b|c>(4)")).value == 1
    for code in "'f<Box>(1)'", "[].at<b,c>(1) as number", "a<b&&c>(4)":
        assert (await repl.eval(code)).logs.entries == []


async def test_a_generic_call_is_typescript_although_it_is_valid_javascript(ws, repl, js):
    await js("interface Row { id: number }; function first<T>(list: T[]) { return list[0] }")
    for code, value in {
        "const seen = new Set<string>(['a', 'b']); seen.size": 2,
        "first<Row>([{ id: 4 }]).id": 4,
        "first<number>([{ number: 'a number' }.number]) // number": "a number",
        "let ages; ages = new Map<string, number>([['a', 1]]); ages.size": 1,
        "class Box {}; first<Box>([5])": 5,
        "let number = 5; first<number | Box>([6])": 6,
        "var n = 1; { const string = 5; [n<string,n>(2)][0] }": True,
        "[n<number,n>(2)][0]": True,
    }.items():
        result = await repl.eval(code)
        assert (result.error, result.value, bool(result.logs.entries)) == (None, value, value is True), code
    assert [each.error for each in await ws.verify()] == [None]
    script = await ws.exec("class A {}; const f = (x) => x; export default [f<A>(1), f<Row>(2)]")
    assert (script.value, script.logs.entries) == ([1, 2], [])


async def test_patched_prototypes_do_not_reach_the_stripper(js):
    await js("Array.prototype.push = String.prototype.slice = null; 0")
    assert await js("const n: number = 2; n") == 2


async def test_deep_nesting_is_an_error(repl, js):
    error = (await repl.eval("let a: number = " + "[" * 20_000 + "]" * 20_000)).error
    assert error.kind == "syntax"
    assert await js("1 as number") == 1


async def test_a_session_replays_from_bytecode_and_from_source(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        cell = "import { sep, T } from 'node:path'; enum E { A }; let t: T; if (sep) E.A"
        assert (await client.workspace("w").repl().eval(cell)).value == 0
    for change in "digest = digest", "compiled = NULL":
        daemon.kill()
        shutil.rmtree(daemon.state_dir / "images", ignore_errors=True)
        with contextlib.closing(sqlite3.connect(daemon.file_of("w"), isolation_level=None)) as db:
            db.execute(f"UPDATE cells SET {change}")
        async with daemon.start().connect() as client:
            assert (await client.workspace("w").repl().eval("E[0] as string")).value == "A"
