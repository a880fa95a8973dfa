"""An instance that was retired is freed once nothing holds it, and works for as long as something does."""

import pytest

EDITS = 4
EDITS_OF_TEXT = {"json": 8, "text": 8}  # their instances are smaller
# Two of these fit in the heap, and three do not.
BIG = "Object.assign(new Uint8Array(9e6), { v: VERSION })"
DATA = f"export const data = {BIG}; export const v = VERSION;"
EXPORTS = f"exports.data = {BIG}; exports.v = VERSION;"
STATIC, DYNAMIC = "import { v } from './m.js'; v", "var m = await import('./m.js'); m.v"
REQUIRE = "var m = require('./m.js'); m.v"

# Each is the files, of which those with VERSION are edited, and a cell that gives the version.
EDITED = {
    "static": ({"m.js": DATA}, STATIC),
    "dynamic": ({"m.js": DATA}, DYNAMIC),
    "constant": ({"m.js": DATA}, "const m = await import('./m.js'); m.v"),
    "required": ({"m.js": f"{DATA} export default 0"}, REQUIRE),
    "query": ({"m.js": DATA}, "var m = await import('./m.js?VERSION'); m.v"),
    "variable": ({"m.js": f"const d = {BIG}; export const v = VERSION, f = () => d"}, DYNAMIC),
    "awaited": ({"m.js": f"await new Promise((go) => setTimeout(go)); {DATA}"}, DYNAMIC),
    "meta": ({"m.js": f"{DATA} import.meta.kept = () => data"}, DYNAMIC),
    "unparsed": ({"m.js": f"{DATA} let\nurl = import.meta.url"}, DYNAMIC),
    "star": ({"m.js": "export * from './d.js'; export * as all from './d.js'", "d.js": DATA}, DYNAMIC),
    "cycle": ({"m.js": f"import './d.js'; {DATA}", "d.js": "export * from './m.js'"}, DYNAMIC),
    "dependent": (
        {"m.js": "import { v } from './d.js'; export { v }; export const d = new Uint8Array(9e6)"}
        | {"d.js": "export const v = VERSION"},
        DYNAMIC,
    ),
    "shared": ({"m.js": f"import './d.js'; import 'node:path'; {DATA}", "d.js": "export {}"}, DYNAMIC),
    "commonjs": ({"m.js": f"require('./d.js'); {EXPORTS}", "d.js": ""}, REQUIRE),
    "facade": ({"m.js": "export * from './d.js'", "d.js": EXPORTS}, DYNAMIC),
    "namespace": ({"m.js": "import * as d from './d.js'; export const { v } = d", "d.js": EXPORTS}, DYNAMIC),
    "dynamic facade": ({"m.js": EXPORTS}, DYNAMIC),
    "require in a module": (
        {"m.js": "export const { v } = require('./d.js'), f = () => require", "d.js": EXPORTS},
        DYNAMIC,
    ),
    "reloader": (
        {"m.js": EXPORTS}
        | {"r.js": "exports.load = () => (delete require.cache['/workspace/m.js'], require('./m.js'))"},
        "var r; r ??= require('./r.js'); var m = r.load(); m.v",
    ),
    "deleted": (
        {"mVERSION.js": EXPORTS},
        "var m = require('./mVERSION.js'); delete require.cache['/workspace/mVERSION.js']; m.v",
    ),
    "deleted by a module": (
        {"mVERSION.js": EXPORTS}
        | {"r.js": "exports.load = (p) => [require(p).v, delete require.cache[p]][0]"},
        "require('./r.js').load('/workspace/mVERSION.js')",
    ),
    "json": (
        {"m.json": '{"v": VERSION, "text": "' + "x" * 2_000_000 + '"}'},
        "(await import('./m.json', { with: { type: 'json' } })).default.v",
    ),
    "text": ({"m.js": "export const v = VERSION; //" + "x" * 4_000_000}, STATIC),
    "thrown": (
        {"m.js": f"{DATA} throw Object.assign(new Error(), {{ v, data }})"},
        "await import('./m.js').catch((error) => error.v)",
    ),
    "rejected": (
        {"m.js": f"{DATA} await 0; throw Object.assign(new Error(), {{ v, data }})"},
        "await import('./m.js').catch((error) => error.v)",
    ),
}


@pytest.fixture(autouse=True)
async def small_heap(ws):
    await ws.grant(limits={"max_heap_bytes": 25_000_000})


@pytest.mark.parametrize("case", EDITED)
async def test_old_instances_are_freed(case, ws, write, js):
    files, cell = EDITED[case]
    for version in map(str, range(EDITS_OF_TEXT.get(case, EDITS))):
        await write(
            {
                path.replace("VERSION", version): text.replace("VERSION", version)
                for path, text in files.items()
            }
        )
        assert await js(cell.replace("VERSION", version)) == int(version)
    assert [verdict.error for verdict in await ws.verify()] == [None]


@pytest.mark.parametrize("load", ["require('./m.js')", "(await import('./m.js'))"])
async def test_old_instances_are_freed_within_one_cell(load, js):
    code = f"""const seen = [];
        for (let i = 0; i < 20; i++) {{
          require('fs').writeFileSync('m.js', {DATA!r}.replaceAll('VERSION', i));
          seen.push({load}.v);
        }}
        seen"""
    assert await js(code) == list(range(20))


HELD = """
import { count, bump } from "./counter.js";
export * as inner from "./inner.js";
export const v = VERSION;
export const counted = () => (bump(), count);
export const meta = () => [import.meta.url, import.meta.mark, import.meta === import /**/ .meta];
export const later = async () => (await import("./inner.js")).v;
export const required = () => require("./dep.cjs").v;
export const fail = () => { URL; import.meta; throw new Error("old"); };
import.meta.mark = v;
required();
"""
HELD_FILES = {
    "lib/m.js": HELD,
    "lib/counter.js": "export let count = VERSION; export const bump = () => count++",
    "lib/inner.js": "export const v = VERSION; export * as deep from './deep.js'",
    "lib/deep.js": "export const v = VERSION",
    "lib/dep.cjs": "exports.v = VERSION",
}


def edit(files, version):
    texts = {path: text.replace("VERSION", str(version)) for path, text in files.items()}
    return f"""require('fs').mkdirSync('lib', {{ recursive: true }});
        for (const [path, text] of Object.entries({texts!r})) require('fs').writeFileSync(path, text);"""


@pytest.mark.parametrize("replays", [False, True])
@pytest.mark.parametrize("tail", ["", "let\nunparsed"])
async def test_an_old_instance_works_for_its_holders(replays, tail, ws, replaying_ws):
    files = HELD_FILES | {"lib/m.js": HELD.replace('require("', 'import.meta.require("') + tail}
    ws = replaying_ws if replays else ws
    repl = ws.repl("main")
    await repl.eval(edit(files if tail else HELD_FILES, 1) + "const old = await import('./lib/m.js'); 0")
    for version in (2, 3):
        assert (await repl.eval(edit(files, version) + "(await import('./lib/m.js')).v")).value == version
    await repl.eval("for (let i = 0; i < 2e5; i++) { const cycle = {}; cycle.self = cycle }")
    used = "[old.v, old.inner.deep.v, old.counted(), old.meta(), await old.later(), old.required()]"
    meta = ["file:///workspace/lib/m.js", 1, True]
    assert (await repl.eval(used)).value == [1, 1, 2, meta, 3, 1]
    assert "at fail (/workspace/lib/m.js:9:57)" in (await repl.eval("old.fail()")).error.stack
    assert [verdict.error for verdict in await ws.verify()] == [None]


async def test_a_module_that_is_retired_while_it_awaits_still_finishes(js):
    files = {
        "m.js": "import { v } from './slow.js'; export * as leaf from './leaf.js'; export const w = v",
        "slow.js": "import { v } from './leaf.js'; await globalThis.gate; export { v }",
        "leaf.js": "export const v = VERSION",
    }
    await js(edit(files, 1) + "let go; globalThis.gate = new Promise((open) => go = open); 0")
    await js("const first = import('./m.js'); await null; globalThis.gate = 0")
    assert await js(edit(files, 2) + "(await import('./m.js')).w") == 2
    assert await js("go(); const m = await first; [m.w, m.leaf.v]") == [1, 1]


@pytest.mark.parametrize("text", ["export const v = VERSION", "exports.v = VERSION"])
async def test_an_edit_just_behind_an_import_does_not_empty_it(text, js):
    files = {"m.js": text}
    await js(edit(files, 1) + "await import('./m.js'); 0")
    race = (
        f"const first = import('./m.js'); await null; {edit(files, 2)} [require('./m.js').v, (await first).v]"
    )
    assert await js(race) == [2, 1]


async def test_a_function_has_its_meta_before_its_module_runs(write, js):
    await write(
        {
            "a.js": "export { url } from './b.js'; export { f } from './c.js'",
            "b.js": "import { f } from './a.js'; export const url = f()",
            "c.js": "export function f() { return import.meta.url }",
        }
    )
    assert await js("(await import('./a.js')).url") == "file:///workspace/c.js"


async def test_deleting_a_child_from_the_cache_keeps_its_parent(write, js):
    await write({"parent.js": "exports.child = () => require('./child')", "child.js": ""})
    await js("const parent = require('./parent'), child = parent.child()")
    await js("delete require.cache['/workspace/child.js']")
    assert await js("[require('./parent') === parent, parent.child() === child]") == [True, False]
