"""Each project runs under Node and in the guest, and its `main.mjs` must export the same value."""

import json
import random

import pytest

CODE = "const code = (run) => Promise.resolve().then(run).then(() => 'fine', (e) => e.code ?? e.name);"
REQUIRE = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);"

PROJECTS = {
    "live bindings and cycles": {
        "main.mjs": "import { n, add, odd } from './a.mjs'; add(); export default [n, odd(7)];",
        "a.mjs": """import { even } from './b.mjs'; export let n = 0; export const add = () => n++;
            export function odd(k) { return k > 0 && even(k - 1) }""",
        "b.mjs": "import { odd } from './a.mjs'; export const even = (k) => k === 0 || odd(k - 1);",
    },
    "order of evaluation": {
        "main.mjs": """import log from './log.cjs'; import './a.mjs'; import { b } from './b.cjs';
            import './slow.mjs'; import './c.mjs'; import './d.cjs'; export default [log, b];""",
        "log.cjs": "module.exports = []",
        "a.mjs": "import log from './log.cjs'; log.push('a')",
        "b.cjs": "exports.b = require('./log.cjs').push('b')",
        "slow.mjs": "import log from './log.cjs'; await 0; log.push('slow')",
        "c.mjs": "import log from './log.cjs'; log.push('c') // no line break at the end",
        "d.cjs": "require('./log.cjs').push('d') // nor here",
    },
    "a namespace of commonjs waits for its turn": {
        "main.mjs": """import './setup.mjs'; import * as all from './reads.cjs';
            import { again, seen, both } from './again.mjs';
            export default [{ ...all }, again === all, all === await import('./reads.cjs'), seen, both.seen,
              String(all[Symbol.toStringTag]), Reflect.set(all, 'seen', 1), Reflect.set(all, 'more', 1)];""",
        "setup.mjs": "globalThis.setting = 'set'",
        "reads.cjs": "exports.seen = globalThis.setting; exports.values = 2",
        "again.mjs": "export * as again from './reads.cjs'; export * from './both.mjs'",
        "both.mjs": "import * as both from './reads.cjs'; export {seen} from './reads.cjs'; export {both}",
    },
    "commonjs": {
        "main.mjs": "import value from './lib/a.cjs'; export default value;",
        "lib/a.cjs": """#!/usr/bin/env node
            exports.early = 1; const b = require('./b'); const path = require('path');
            with ({ octal: 010 }) var sloppy = [octal, (function () { return this })() === globalThis];
            module.exports = [b, sloppy, this === exports, arguments.length, module.loaded,
              path.basename(__dirname), path.basename(__filename), require('./folder'), require('./folder/'),
              require('./data'), require('./data.json') === require('./data'), require.main === module,
              path.basename(require.resolve('./b')), require('./nothing.cjs'), require('./up/deep.js')];
            return; throw 1""",
        "lib/b.js": "\ufeffexports.saw = Object.keys(require('./a.cjs')); exports.parent = !!module.parent",
        "lib/folder.js": "module.exports = 'file'",
        "lib/folder/index.js": "module.exports = 'index'",
        "lib/data.json": '\ufeff{"__proto__": 1, "é": [null]}',
        "lib/nothing.cjs": "module.exports = null",
        "lib/up/deep.js": "module.exports = require('.')",
        "lib/up/package.json": {"main": "start"},
        "lib/up/start/index.json": "5",
        "lib/up.js": "throw 1",
    },
    "a commonjs module that throws runs again": {
        "main.mjs": REQUIRE
        + """const seen = []; for (const _ of [1, 2, 3]) try { seen.push(require('./flaky.cjs')) }
            catch (e) { seen.push(e.message) }
            delete require.cache[require.resolve('./flaky.cjs')];
            export default [seen, require('./flaky.cjs')];""",
        "count.json": {"n": 0},
        "flaky.cjs": "const n = ++require('./count').n; if (n < 2) throw new Error('no'); module.exports = n",
    },
    "named imports from commonjs": {
        "main.mjs": CODE
        + """import d, { a, b as c } from './x.cjs'; import * as all from './x.cjs';
            import * as again from './again.mjs';
            export default [a, c, d.default, all.a, all.default === d, Object.keys(again),
              (await import('./x.cjs')).b, await code(() => import('./wrong.mjs'))];""",
        "x.cjs": "exports.a = 1; exports.b = 2; exports.default = 3",
        "again.mjs": "export * from './x.cjs'; export { a as 'not a name' } from './x.cjs';",
        "wrong.mjs": "import { missing } from './x.cjs';",
    },
    "builtins": {
        "main.mjs": CODE
        + REQUIRE
        + """import path, { join } from 'path'; import * as all from 'node:path';
            import { isBuiltin } from 'module';
            export default [join === path.join, all.default === path, all === await import('path'),
              require('node:path') === path, require.resolve('fs'), import.meta.resolve('fs'),
              isBuiltin('fs'),
              isBuiltin('nope'), await code(() => import('node:nope')),
              await code(() => require('constructor'))];""",
    },
    "formats": {
        "main.mjs": CODE
        + """import data from './data.json' with { type: 'json' }; import typed from './typed/x.js';
            import detected from './detected.js'; import waits from './waits.js';
            import plain from './plain.js';
            const again = await import('./data.json', { with: { type: 'json' } });
            export default [data, again.default === data, Object.keys(again), typed, detected, waits, plain,
              await code(() => import('./notes.txt')), await code(() => import('./esm.cjs')),
              await code(() => import('./typed/cjs.js'))];""",
        "data.json": {"a": 1},
        "typed/package.json": {"type": "module"},
        "typed/x.js": "#!/bin/sh\nexport default typeof this + typeof arguments",
        "typed/cjs.js": "with ({}) module.exports = 1",
        "detected.js": "/* first */ export default typeof this",
        "waits.js": "const module = await 4;export{module as default}",
        "plain.js": "module.exports = `\nexport default 1`",
        "notes.txt": "1",
        "esm.cjs": "export default 1",
    },
    "urls": {
        "main.mjs": """import a from './a b%231.mjs';
            const url = new URL('./a%20b%231.mjs', import.meta.url).href;
            const tail = (text) => text.split('/').at(-1);
            export default [tail(a.url), tail(a.filename), a.filename.startsWith(a.dirname + '/'),
              (await import(url)).default === a, (await import(a.filename.replace('#', '%23'))).default === a,
              tail((await import(url + '?v=2')).default.url), tail(import.meta.resolve('./absent.js'))];""",
        "a b#1.mjs": "export default import.meta",
    },
    "packages": {
        "main.mjs": CODE
        + REQUIRE
        + """import dual from 'dual'; import scoped from '@s/p'; import deep from '@s/p/lib/deep.js';
            import own from 'me/part'; import hidden from '#hidden/x'; import outer from '#outer';
            import fs from '#fs';
            import linked from 'linked'; import real from './store/real/index.js';
            export default [dual, require('dual'), scoped, deep, own, hidden, outer, fs === require('fs'),
              linked === real, linked, ...await Promise.all(['dual/esm.mjs', 'absent', '#absent', 'broken',
              '@s/p/absent.js', 'https://example.com/x.js'].map((name) => code(() => import(name)))),
              await code(() => require('absent'))];""",
        "package.json": {
            "name": "me",
            "exports": {"./part": "./part.cjs"},
            "imports": {"#hidden/*": "./hidden/*.cjs", "#outer": "dual", "#fs": {"node": "fs"}},
        },
        "part.cjs": "module.exports = 'own'",
        "hidden/x.cjs": "module.exports = 'hidden'",
        "node_modules/dual/package.json": {"exports": {"import": "./esm.mjs", "require": "./cjs.js"}},
        "node_modules/dual/esm.mjs": "export default 'esm'",
        "node_modules/dual/cjs.js": "module.exports = 'cjs'",
        "node_modules/@s/p/package.json": {"main": "lib/main", "module": "wrong.js"},
        "node_modules/@s/p/lib/main.js": "module.exports = require('dual')",
        "node_modules/@s/p/lib/deep.js": "module.exports = 'deep'",
        "node_modules/@s/p/node_modules/dual/index.js": "module.exports = 'nested'",
        "node_modules/broken/package.json": "{",
        "node_modules/linked": "-> ../store/real",
        "store/real/index.js": "module.exports = [require('beside')]",
        "store/node_modules/beside.js": "module.exports = 'beside the real path'",
    },
    "require of an ES module": {
        "main.mjs": CODE
        + REQUIRE
        + """import * as first from './named.mjs'; import viaCjs from './via.cjs';
            export default [require('./named.mjs') === first, viaCjs, { ...require('./default.mjs') },
              require('./chosen.mjs'), await code(() => require('./waits.mjs')),
              (await import('./waits.mjs')).n,
              await code(() => require('./throws.mjs')), (await import('./loop.mjs')).default];""",
        "named.mjs": "export const n = 1",
        "via.cjs": "module.exports = require('./named.mjs').n",
        "default.mjs": "export default 2; export const n = 3",
        "chosen.mjs": "const n = 4; export { n as 'module.exports' }",
        "waits.mjs": "export const n = await 5",
        "throws.mjs": "throw new RangeError('no')",
        "loop.mjs": "export { default } from './loop.cjs'",
        "loop.cjs": "try { require('./loop.mjs') } catch (e) { module.exports = e.code }",
    },
    "replaced globals": {
        "main.mjs": """import cjs from './uses.cjs';
            const before = globalThis.atob; globalThis.atob = () => 'mine';
            const seen = [atob(''), cjs()]; atob = before; export default [seen, cjs()];""",
        "uses.cjs": "module.exports = () => atob('eA==')",
    },
}


def random_target(rng, depth=0):
    star = rng.choice(["", "", "*"])
    roll = rng.random()
    if roll < 0.55 or depth == 2:
        return rng.choice([f"./{star or 'a'}.js", f"./d/{star or 'b'}.js", "./b.js", "./absent.js"])
    if roll < 0.7:
        return rng.choice([None, "../a.js", "a.js", "./d/../a.js", "./node_modules/a.js", 3, []])
    if roll < 0.8:
        return [random_target(rng, depth + 1) for _ in range(2)]
    conditions = rng.sample(["import", "require", "node", "default", "browser"], 3)
    return {condition: random_target(rng, depth + 1) for condition in conditions}


def generated_exports(seed, count=40):
    rng, files = random.Random(seed), {}
    for index in range(count):
        keys = rng.sample([".", "./a", "./*", "./*.js", "./d/*", "./d/*.js", "./d/b", "./d*"], 4)
        table = {key: random_target(rng) for key in keys} if index % 5 else random_target(rng)
        files[f"node_modules/p{index}/package.json"] = {"exports": table}
        for name in ("a", "b", "index", "d/a", "d/b"):
            files[f"node_modules/p{index}/{name}.js"] = f"module.exports = '{name}'"
    files["main.mjs"] = f"""{REQUIRE} const seen = {{}};
        for (let i = 0; i < {count}; i++)
              for (const tail of ['', '/a', '/a.js', '/d/a', '/d/b', '/d/b.js', '/d/../a']) {{
          const name = `p${{i}}${{tail}}`;
          seen[name] = [await import(name).then((m) => m.default, (e) => e.code)];
          try {{ seen[name].push(require(name)) }} catch (e) {{ seen[name].push(e.code) }}
        }}
        export default seen;"""
    return files


PROJECTS["generated exports maps"] = generated_exports(seed=1)


@pytest.fixture(scope="module")
def recent_node(node):
    if not node("console.log(process.features.require_module === true)"):
        pytest.skip("needs a Node that can require an ES module")
    return node


@pytest.mark.parametrize("name", PROJECTS)
async def test_a_project_runs_as_under_node(name, recent_node, tmp_path, write, repl):
    for path, content in PROJECTS[name].items():
        file, text = tmp_path / path, content if isinstance(content, str) else json.dumps(content)
        file.parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("-> "):
            file.symlink_to(text[3:])
        else:
            file.write_text(text, "utf-8")
    main = json.dumps((tmp_path / "main.mjs").as_uri())
    expected = recent_node(f"import({main}).then((m) => console.log(JSON.stringify(m.default)))")

    await write(PROJECTS[name])
    result = await repl.eval("import value from './main.mjs'; JSON.stringify(value)")
    assert result.error is None, result.error
    assert json.loads(result.value) == expected
    assert not result.logs.entries
