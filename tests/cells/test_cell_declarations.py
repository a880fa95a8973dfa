"""Top-level names outlive their cell, and behave within it as they do in a script."""

import pytest

# Each binds `item` to something whose `id` is N.
FORMS = [
    "var item = { id: N }",
    "let item = { id: N }",
    "const item = await { id: N }",
    "const { a: [, item = { id: N }] } = { a: [] }",
    "let { gone, ...item } = { gone: 0, id: N }",
    "var [[item]] = [[{ id: N }]]",
    "function item() {}\nitem.id = N",
    "async function* item() {}\nitem.id = N",
    "class item { static id = N }",
    "for (var item of [{ id: N }]);",
    "try { throw 0 } catch { var item = { id: N } }",
    "if (true) { var item = { id: N }; return }",
    "export const item = { id: N }",
    "export default class item { static id = N }",
    "require('fs').writeFileSync('N.json', '{\"id\": N}'); var item = require('./N.json')",
]


@pytest.mark.parametrize("first", FORMS)
async def test_every_form_persists_and_yields_to_every_other(js, first):
    await js("const seen = () => item.id")
    # It comes before and after each later form. The earlier ones have their own turn.
    turns = [first, *(form for second in FORMS[FORMS.index(first) :] for form in (second, first))]
    for number, form in enumerate(turns):
        await js(form.replace("N", str(number)))
        assert await js("[item.id, seen()]") == [number, number], turns[number - 1 : number + 1]


async def test_declarations_survive_a_kill(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        repl = client.workspace("w").repl("main")
        for number, form in enumerate(FORMS):
            assert not (
                await repl.eval(form.replace("item", f"item{number}").replace("N", str(number)))
            ).error
    daemon.restart()
    async with daemon.connect() as client:
        ids = ", ".join(f"item{number}.id" for number in range(len(FORMS)))
        assert (await client.workspace("w").repl("main").eval(f"[{ids}]")).value == list(range(len(FORMS)))


@pytest.mark.parametrize("write", ["k = 2", "k++", "[k] = [2]", "({ k } = {})", "for (k of [2]);", "poke()"])
@pytest.mark.parametrize("declaration", ["const k = '/'", "import { sep as k } from 'node:path'"])
async def test_a_constant_stays_constant(repl, js, declaration, write):
    await js("let k = 0; function poke() { k = 2 }")
    await js(declaration)
    assert (await repl.eval(write)).error.name == "TypeError"
    assert await js("k") == "/"


async def test_a_redeclared_constant_takes_the_new_kind(js):
    await js("const k = 1; const bump = () => ++k")
    await js("let k = 5")
    assert await js("[bump(), k]") == [6, 6]


@pytest.mark.parametrize("code", ["early; let early", "const early = early", "typeof early; class early {}"])
async def test_the_dead_zone_holds_for_a_new_name(repl, js, code):
    assert (await repl.eval(code)).error.name == "ReferenceError"
    assert await js("typeof early") == "undefined"


async def test_a_declaration_that_a_return_skipped_poisons_nothing(js):
    await js("const old = 1")
    await js("return; const old = 2, fresh = 3; class Late {}")
    assert await js("[old, typeof fresh, typeof Late]") == [1, "undefined", "undefined"]


async def test_var_without_a_value_keeps_the_old_one(js):
    await js("var total = 4")
    assert await js("var total; total") == 4


async def test_inner_names_stay_inside(js):
    await js("for (let i of [1]) { const c = i; class K {} function f() {} } (function g() { var v })()")
    assert set(await js("[typeof i, typeof c, typeof K, typeof f, typeof g, typeof v]")) == {"undefined"}


async def test_a_failed_cell_declares_and_changes_nothing(repl, js):
    await js("let kept = [1]")
    assert (await repl.eval("kept.push(2); var added = 1; function made() {} null.x")).error
    assert await js("[kept, typeof added, typeof made]") == [[1], "undefined", "undefined"]


@pytest.mark.parametrize(
    "code",
    [
        "let twice; let twice",
        "var twice; const twice = 1",
        "import twice from 'node:path'; let twice",
        "import twice, { sep as twice } from 'node:path'",
    ],
)
async def test_one_cell_cannot_declare_a_name_twice(repl, code):
    assert (await repl.eval(code)).error.kind == "syntax"


async def test_names_of_built_ins_are_the_users_to_take(repl, js):
    await js(
        "const Array = 1, Error = 2, String = 3, Reflect = 4, Date = 5, globalThis = 6; function Set() {}"
    )
    result = await repl.eval(
        "console.log([new Map([[1, 2]])]); await null; return [Array, Error, globalThis]"
    )
    assert result.value == [1, 2, 6]
    assert [entry.text for entry in result.logs.entries] == ["[ Map(1) { 1 => 2 } ]"]
    assert (await repl.eval("null.x")).error.name == "TypeError"


@pytest.mark.parametrize(
    "code",
    [
        "import p from 'node:path'; const s = p.sep",
        "import * as p from 'node:path'\nconst s = p.sep",
        "import p, * as q from 'node:path'; const s = q.sep && p.sep",
        "import{sep as s}from'node:path'",
        "import p, {\n  join, // why\n  'sep' as s,\n}\nfrom\n'node:\\x70ath'",
        "import { default as from } from 'node:path'; const s = from.sep",
        "const s = sep; import { sep } from 'node:path'",
        "import 'node:path'; import {} from 'path'; export * from 'path'; const s = '/'; export { s }",
    ],
)
async def test_import_forms(js, code):
    await js(code)
    assert await js("s") == "/"


async def test_json_is_imported_with_its_attribute(ws, js):
    await ws.fs.write_file("/workspace/data.json", b'{"n": 1}')
    assert await js("import data from './data.json'\n  with { type: 'json' }\ndata") == {"n": 1}


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("export default { a: 1 }", {"a": 1}),
        ("export default 1 + 1;", 2),
        ("1\nexport default (2)", 2),
        ("export default function () {}\n[3]", [3]),
        ("export default async function named() { return 4 }\nnamed()", 4),
        ("export let a = 5, b = a\nexport { a as c }\nb", 5),
    ],
)
async def test_export_is_the_plain_declaration_or_expression(js, code, value):
    assert await js(code) == value
