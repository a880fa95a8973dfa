"""Old cells keep the text they saw. A new request sees the latest files, and shares what is unchanged."""

import pytest

ESM = {
    "top.js": "import { v } from './middle'; import shared from './shared'; export default { v, shared }",
    "middle.js": "export { v } from './leaf.js'",
    "leaf.js": "export const v = 1",
    "shared.js": "export default {}",
}
COMMONJS = {
    "top.js": "module.exports = { v: require('./middle').v, shared: require('./shared') }",
    "middle.js": "module.exports = require('./leaf')",
    "leaf.js": "exports.v = 1",
    "shared.js": "module.exports = {}",
}
FORMS = {
    "static": "import {name} from './top.js';",
    "dynamic": "const {name} = (await import('./top.js')).default;",
    "require": "const {name} = ((m) => m.default ?? m)(require('./top'));",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("files", [ESM, COMMONJS, ESM | {"leaf.js": COMMONJS["leaf.js"]}])
async def test_an_edit_reaches_its_importers_and_nothing_else(files, form, write, js):
    await write(files)
    await js(FORMS[form].format(name="first"))
    await write(files)
    await js(FORMS[form].format(name="same"))
    await write({"leaf.js": files["leaf.js"].replace("1", "2")})
    await js(FORMS[form].format(name="edited"))
    seen = "[first === same, first.v, edited.v, first.shared === edited.shared]"
    assert await js(seen) == [True, 1, 2, True]


async def test_a_new_importer_sees_an_edit_behind_a_known_module(write, js):
    await write(ESM | {"other.js": "export { v } from './middle.js'"})
    await js("import './top.js'")
    await write({"leaf.js": "export const v = 2"})
    assert await js("(await import('./other.js')).v") == 2
    assert await js("(await import('./top.js')).default.v") == 2


async def test_an_edit_is_seen_within_one_cell_and_inside_a_cycle(write, js):
    await write({"a.js": "exports.v = require('./b').v", "b.js": "require('./a'); exports.v = 1"})
    code = """const first = require('./a').v;
        require('fs').writeFileSync('b.js', "require('./a'); exports.v = 2"); [first, require('./a').v]"""
    assert await js(code) == [1, 2]


async def test_a_package_that_leads_elsewhere_is_an_edit(write, js):
    package = {"node_modules/p/one.js": "module.exports = 1", "node_modules/p/two.js": "module.exports = 2"}
    await write(
        package | {"a.js": "export { default } from 'p'", "node_modules/p/package.json": {"main": "one"}}
    )
    assert await js("import v from './a.js'; v") == 1
    await write({"node_modules/p/package.json": {"main": "two"}})
    assert await js("import v from './a.js'; v") == 2


async def test_replay_uses_the_recorded_text(replaying_ws):
    fs, repl = replaying_ws.fs, replaying_ws.repl("main")
    for path, text in ESM.items():
        await fs.write_file(f"/workspace/{path}", text.encode())
    await repl.eval("import first from './top.js'")
    await fs.write_file("/workspace/leaf.js", b"export const v = 2")
    code = "import now from './top.js'; [first.v, now.v, first.shared === now.shared]"
    assert (await repl.eval(code)).value == [1, 2, True]


@pytest.mark.parametrize(
    "broken",
    [
        "export const v = ;",
        "export function v() {",
        "import './absent.js'; export const v = 0",
        "import { absent } from './counted.js'; export const v = 0",
        "export const v = 0; throw new Error('no')",
        "export const v = 0; await 0; throw new Error('no')",
    ],
)
async def test_a_module_that_failed_in_a_cycle_loads_after_a_fix(broken, write, js, repl):
    await write(
        {
            "a.js": "import './counted.js'; import './b.js'; export { v } from './leaf.js'",
            "b.js": "export { v } from './a.js'",
            "counted.js": "globalThis.runs = (globalThis.runs ?? 0) + 1; export {}",
            "leaf.js": broken,
        }
    )
    for name in "abab":
        result = await repl.eval(f"await import('./{name}.js').then(() => 'loaded', () => 'failed')")
        assert (result.value, list(result.logs.entries)) == ("failed", [])
    await write({"leaf.js": "export const v = 7"})
    assert await js("[(await import('./b.js')).v, (await import('./a.js')).v, runs]") == [7, 7, 1]


async def test_a_module_runs_again_once_what_it_needs_is_there(write, js):
    await write({"a.js": "import fs from 'fs'; export default fs.readFileSync('setting', 'utf8')"})
    assert await js("await import('./a.js').catch((error) => error.code)") == "ENOENT"
    await write({"setting": "here"})
    assert await js("import setting from './a.js'; setting") == "here"


async def test_requiring_in_a_loop_does_not_spend_the_call_budget(start_daemon):
    async with start_daemon("[limits]\nmax_calls = 10").connect() as client:
        ws = client.workspace("w")
        await ws.fs.write_file("/workspace/one.js", b"module.exports = 1")
        result = await ws.repl("main").eval(
            "let n = 0; for (let i = 0; i < 1000; i++) n += require('./one'); n"
        )
        assert result.value == 1000


async def test_a_module_may_retry_a_require_that_failed_in_a_cycle(write, js):
    await write(
        {
            "lazy.js": "module.exports = (n) => { try { return require(n).v } catch (e) { return e.code } }",
            "a.mjs": "import './b.mjs'; export { v } from './late.mjs'",
            "b.mjs": "export { v } from './a.mjs'",
        }
    )
    tries = "['./a.mjs', './b.mjs', './a.mjs'].map((name) => require('./lazy')(name))"
    assert await js(tries) == ["ERR_MODULE_NOT_FOUND"] * 3
    await write({"late.mjs": "export const v = 1"})
    assert await js(tries) == [1] * 3
