"""The value of a cell: its `return`, its trailing expression, or that of the branch that ran."""

import pytest


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("6 * 7;;; // done", 42),
        ("'use strict'", "use strict"),
        ("", None),
        ("/* only */ // comments", None),
        ("Promise.resolve(Promise.resolve(3))", 3),
        ("const a = 2\na * 2", 4),
        ("function f() {}\n[1, 2].length", 2),
        ("if (1) 2\n3", 3),
        ("do 1; while (0) 5", 5),
        ("9; let tail", None),
        ("9; function tail() {}", None),
        ("9\nclass Tail {}", None),
        ("if (true) 9", 9),
        ("if (false) 8; else 9", 9),
        ("for (const n of [9]) n", None),
        ("for (let i = 0; i < 1; i++) 9;", None),
        ("do 9; while (false)", None),
        ("try { 9 } finally {}", 9),
        ("switch (1) { case 1: 9 }", 9),
        ("label: 9", 9),
        ("9; { 8 }", 8),
        ("try { await Promise.reject(8) } catch (e) { e + 1 } finally { 7 }", 9),
        ("if (true) { const n = await 8; Promise.resolve(n + 1) }", 9),
        ("8; if (false) 7", None),
        ("if (false) return 8; else 9", 9),
        ("try { if (false) return 8; 9 } finally { 7 }", 9),
        ("if (false) return 8; for (const n of [9]) n", None),
        ("label: for (const n of [9]) n", None),
        ("const u = 8, v = 9; { u, v }", None),
        ("9; import 'node:path'", None),
        ("\ufeff#!/usr/bin/env node\n7", 7),
        ("#! nothing else", None),
        ("const s = 'a\0\u2028'\u2028s", "a\0\u2028"),
        ("let n = 1\rn + 1", 2),
    ],
)
async def test_a_trailing_expression_or_branch_is_a_value(js, code, value):
    assert await js(code) == value


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("{}", {}),
        ("{ w: 1 };", {"w": 1}),
        ("// why\n{ w: 1, 'x y': [2] } /* done */ ; // really", {"w": 1, "x y": [2]}),
        ("{ NaN: await 1, ...{ v: '}' } }", {"NaN": 1, "v": "}"}),
        ("{ return: 1, import: 2 }", {"return": 1, "import": 2}),
        ("{ const w = 1; w }", 1),
        ("{ String(1) }", "1"),
        ("{ if (true) { return 5 } }", 5),
        ("{ w: 1 }\n{ x: 2 }", None),
    ],
)
async def test_braces_alone_are_an_object_if_they_can_be(js, code, value):
    assert await js(code) == value


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("return 1, 2", 2),
        ("return", None),
        ("return\n[1]", None),
        ("return /* gap\n */ 1", None),
        ("return{a:1}", {"a": 1}),
        ("return/b/.test('abc')", True),
        ("return Promise.resolve(4)", 4),
        ("if (false) return 1; else return 2", 2),
        ("if (false) return 1\nelse if (false) return\n3", 3),
        ("if (false) return 1", None),
        ("try { return 'kept' } catch { return 'caught' }", "kept"),
        ("try { return 1 } finally { return 2 }", 2),
        ("for (;;) try { return 1 } finally { break }\n'overruled'", "overruled"),
        ("const log = []; try { return log } finally { log.push('finally') }", ["finally"]),
        ("out: for (;;) switch (1) { case 1: for (const k in [0]) return k }", "0"),
        ("for await (const n of [Promise.resolve(8)]) return n", 8),
        (
            "var l = []; function* g() { try { yield } finally { l.push(1) } }\nfor (var _ of g()) return l",
            [1],
        ),
        ("const log = []; { using r = { [Symbol.dispose]() { log.push(1) } }; return log }", [1]),
        ("function f()\n{\n  return 1\n}\nconst o = { return() { return 2 } }\nf() + o.return()", 3),
        ("return hoisted(); function hoisted() { return 6 }", 6),
        ("const f = () => {}; if (f) return (function () {}).name", ""),
        ("const s = 'return 1'; // return 2\n`${s} return`", "return 1 return"),
    ],
)
async def test_return_ends_the_cell_as_it_ends_a_function(js, code, value):
    assert await js(code) == value


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("const r = await\n  7\nif (r) return await\n  r", 7),
        ("1; let\n  a = 1, b = 2", None),
        ("const f = () => {}\n[1, 2].length", 2),
        ("if (true) return () => {}\n[1].missing()", None),
        ("const using = 1, x = 2\nusing\nx", 2),
        ("const in_stock = 1, in1 = 2, in$ = 3, instanceof1 = 4\nin_stock\nin1\nin$\ninstanceof1", 4),
        ("let a\n[a] = [5]", [5]),
        ("let a = 1, b\n[a, b] = [b, 5]", [None, 5]),
        ("let a = [3], b; if (a) b = 0, a\n[0]", 3),
        ("let n = 1; if (n) n++\n[n]", [2]),
        ("import path from 'node:path'\n[path.sep]", ["/"]),
        ("const a = 1 /*\n*/ a + 1", 2),
        ("const t = `\0`; if (t) return t", "\0"),
        ("const o = { if: n => n }, h = o.if(8) / 2; if (h) /[)']/.test(''); return h / 2", 2),
        ("const h = ({ valueOf: () => 8 } / 2) / 2\nreturn h", 2),
        ("let i = 4; const h = (i++ / 2) / 2\nreturn h", 1),
        ("function f() {}\n/['{]/.test('{')", True),
        ("const one = 1.\nreturn one", 1),
        ("const \\u{61}b = 2 <!-- it's a comment\nreturn ab", 2),
    ],
)
async def test_code_that_is_easy_to_misparse(js, code, value):
    assert await js(code) == value


async def test_functions_keep_their_source_text(js):
    text = "function f(a) { if (a) return 1; return import('x') }"
    assert await js(f"export {text}\nreturn String(f)") == text
