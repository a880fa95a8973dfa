"""TypeScript files and scripts, and text that is not UTF-8."""

import pytest

from computerd.config import ConfigError, load

ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]


async def test_typescript_files_are_found_as_its_compiler_finds_them(write, js):
    await write(
        {
            "main.ts": """import { a, type A } from './a.js'; import b from './b'; import { c, C } from './c';
                import d from './d.cjs'; import { e } from './e.mjs'; import both from './both.js';
                export * from './types'; export default [a as A, b, c as C, d, e, both];""",
            "a.ts": "export type A = number; export const a: A = 1",
            "b.ts": "export default new (class { constructor(public b = 2) {} })().b",
            "b.json": "0",
            "c/index.ts": "export interface C {} enum E { X = 3 } export const c = E.X",
            "d.cts": "import path = require('path'); export = path.sep.length + 3",
            "e.mts": "export const e: number = await 5",
            "both.js": "export default 6",
            "both.ts": "export default 0",
            "types.ts": "export interface Only {}",
        }
    )
    assert await js("import all from './main.ts'; [all, require('./d')]") == [[1, 2, 3, 4, 5, 6], 4]


@pytest.mark.parametrize(
    "line",
    [
        "enum E { A, B } const n: number = 1; @absent();",
        "export enum E { A } import.meta.url; require('path'); @absent();",
        "export const a: number = @;",
    ],
)
async def test_typescript_fails_at_its_own_position(line, write, repl, ws):
    text = "type T = 1;\n" + line.replace("@", "")
    await write({"fails.ts": text})
    for error in (await repl.eval("import './fails.ts'")).error, (await ws.exec(text)).error:
        assert (error.line, error.column) == (2, line.index("@") + 1)
        assert line.replace("@", "") in error.stack


async def test_a_script_may_be_typescript(write, ws):
    await write({"one.js": "console.log('once'); exports.one = 1", "bad.js": "let a: number"})
    result = await ws.exec("import { one } from './one.js'; export default (n: number) => n + one", input=2)
    assert (result.value, len(result.logs.entries)) == (3, 1)
    assert "/workspace/bad.js" in (await ws.exec("import './bad.js'")).error.stack


@pytest.mark.parametrize("encoding", ENCODINGS)
async def test_a_wide_encoding_is_named(encoding, ws, repl, tmp_path):
    name = encoding.upper()[:6]
    await ws.fs.mkdir("/workspace/p")
    for file, specifier in ("a.mjs", "a.mjs"), ("b.js", "b"), ("c.json", "c"), ("p/package.json", "p"):
        await ws.fs.write_file(f"/workspace/{file}", "{}\r\n".encode(encoding))
        message = (await repl.eval(f"require('./{specifier}')")).error.message
        assert name in message
        assert file in message
    config = tmp_path / "computerd.toml"
    (tmp_path / "m.js").write_text("export default 1", encoding)
    for its_own in encoding, "utf-8":
        config.write_text("[modules]\nm = { file = 'm.js' }", its_own)
        with pytest.raises(ConfigError, match=name):
            load(config)
