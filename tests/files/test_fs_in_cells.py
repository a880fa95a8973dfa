"""What `node:fs` does that a list of JSON arguments cannot show, and where it differs from a disk."""

import pytest

SETUP = """
import fs from "node:fs";
import fsp from "node:fs/promises";
const code = (promise) => promise.then(() => "ok", (error) => error.code);
"""


@pytest.fixture
async def run(js):
    await js(SETUP)
    return js


async def test_paths_may_be_urls_and_buffers(run):
    assert await run("""
        await fsp.writeFile(new URL("file:///tmp/a%20%C3%A9"), new Uint16Array([0, 0x6968]).subarray(1));
        [await fsp.readFile(Buffer.from("/tmp/a é"), "utf8"), await code(fsp.readFile(new URL("http://a/b"))),
         await code(fsp.readFile(Buffer.from([0xff])))]
    """) == ["hi", "ERR_INVALID_URL_SCHEME", "ERR_NOT_SUPPORTED"]


async def test_text_keeps_its_byte_order_mark_and_loses_lone_surrogates(run):
    assert await run(r"""
        fs.writeFileSync("\ud800", "\ufeffa\0\udc00");
        [fs.readdirSync("."), fs.readFileSync("\ufffd", "utf8")]
    """) == [["\ufffd"], "\ufeffa\0\ufffd"]


async def test_data_is_taken_when_the_call_is_made(run):
    assert await run("""
        const bytes = new Uint8Array(1);
        const writes = Array.from({ length: 200 }, (_, i) => fsp.appendFile("f", bytes.fill(i)));
        await Promise.all(writes);
        [...fs.readFileSync("f")]
    """) == list(range(200))


async def test_write_file_takes_iterables_and_signals(run):
    assert await run("""
        async function* pieces(fail) { yield "a"; yield Buffer.from("b"); if (fail) throw new Error("x"); }
        await fsp.writeFile("f", pieces(false));
        await fsp.writeFile("f", pieces(true)).catch(() => {});
        await fsp.appendFile("f", ["c", "d"]);
        const signal = AbortSignal.abort();
        [await code(fsp.writeFile("f", "", { signal })), await code(fsp.readFile("f", { signal })),
         await new Promise((done) => fs.readFile("f", { signal }, (error) => done(error.name))),
         fs.readFileSync("f", "utf8")]
    """) == ["ABORT_ERR", "ABORT_ERR", "AbortError", "abcd"]


async def test_callbacks(run, repl):
    assert await run("""
        const thrown = (action) => { try { action(); } catch (error) { return error.code; } };
        const { promisify } = require("util");
        [thrown(() => fs.readFile("f")), thrown(() => fs.readFile({}, () => {})),
         await new Promise((done) => fs.writeFile("f", "x", (...results) => done(results))),
         await new Promise((done) => fs.exists("f", done)), await promisify(fs.exists)("g"),
         fs.existsSync({})]
    """) == ["ERR_INVALID_ARG_TYPE", "ERR_INVALID_ARG_TYPE", [None], True, False, False]
    result = await repl.eval('fs.stat("f", () => { throw new Error("in a callback"); }); 1')
    assert result.value == 1
    assert "in a callback" in result.logs.entries[0].text


async def test_times(run):
    assert await run("""
        fs.mkdirSync("d"); fs.writeFileSync("d/f", "x");
        fs.utimesSync("d/f", 1.5, new Date(2500)); fs.utimesSync("d", 0, "0");
        fs.cpSync("d/f", "kept", { preserveTimestamps: true });
        const before = fs.statSync("d").mtimeMs;
        fs.renameSync("d/f", "d/g");
        const [plain, big] = [fs.statSync("d/g"), fs.statSync("kept", { bigint: true })];
        [plain.atimeMs, plain.mtime.toISOString(), big.mtimeNs, big.isFile(), before,
         fs.statSync("d").mtimeMs > 1e12, fs.statSync("none", { throwIfNoEntry: false })]
    """) == [1500, "1970-01-01T00:00:02.500Z", 2_500_000_000, True, 0, True, None]


async def test_filters_of_cp_and_glob(run):
    assert await run("""
        for (const path of ["s/a.js", "s/b.md", "s/lib/c.js", "s/skip/d.js", "s/lib/skip/e.js"]) {
          fs.mkdirSync(path.replace(/[^/]*$/, ""), { recursive: true }); fs.writeFileSync(path, "");
        }
        await fsp.cp("s", "t", { recursive: true, filter: async (from) => !from.endsWith("skip") });
        const filter = (from, to) => to !== "u/lib" && !from.endsWith(".js");
        fs.cpSync("s", "u", { recursive: true, filter });
        const exclude = (entry) => entry.name === "lib";
        const entries = fs.globSync("**/*.js", { cwd: "s", withFileTypes: true, exclude });
        [fs.globSync("{t,u}/**"),
         await Array.fromAsync(fsp.glob("s/**/*.js", { exclude: (n) => n === "skip" })),
         entries.map((entry) => [entry.parentPath, entry.name, entry.isFile()])]
    """) == [
        ["t", "t/a.js", "t/b.md", "t/lib", "t/lib/c.js", "u", "u/b.md", "u/skip"],
        ["s/a.js", "s/lib/c.js"],
        [["s", "a.js", True], ["s/skip", "d.js", True]],
    ]


async def test_globs_with_absolute_paths_and_several_patterns(run):
    await run("""
        fs.mkdirSync("a/.h", { recursive: true }); fs.symlinkSync("a", "l");
        for (const path of ["x.js", "y.ts", ".z.js", "a/b.js", "a/.h/c.js"]) fs.writeFileSync(path, "");
    """)
    for arguments, expected in {
        '"**/*.js"': ["a/b.js", "x.js"],
        '"*/**"': ["a", "a/b.js"],
        '["l/*", "**/.*/"]': ["a/.h", "l/b.js"],
        '"!(x).{js,ts}"': ["y.ts"],
        '"[x-z].@(js|md)"': ["x.js"],
        '"../*.?s", { cwd: "/workspace/a" }': ["../x.js", "../y.ts"],
        '"/workspace/**", { exclude: ["a/**", "*.?s"] }': ["/workspace", "/workspace/l"],
    }.items():
        assert await run(f"fs.globSync({arguments})") == expected, arguments


async def test_a_failed_call_changes_nothing(run):
    assert await run("""
        fs.mkdirSync("s"); fs.writeFileSync("s/a", ""); fs.symlinkSync("nowhere", "s/z");
        [await code(fsp.cp("s", "t/u", { recursive: true, dereference: true })),
         await code(fsp.truncate("s/a", 2 ** 40)), await code(fsp.rm("/", { recursive: true })),
         await code(fsp.rm("/workspace", { recursive: true, force: true })),
         await code(fsp.rename("/workspace", "/other")), fs.readdirSync(".", { recursive: true })]
    """) == ["ENOENT", "ENOSPC", "EBUSY", "EBUSY", "EBUSY", ["s", "s/a", "s/z"]]


async def test_mkdtemp(run):
    assert await run("""
        const made = [fs.mkdtempSync("/tmp/job-"), await fsp.mkdtemp("/tmp/job-")];
        [new Set(made).size, made.every((path) => /^.tmp.job-\\w{6}$/.test(path)), fs.statSync(made[0]).mode]
    """) == [2, True, 0o40700]


@pytest.mark.parametrize("member", ["fs.linkSync", "fs.watch", "fs.promises.chown"])
async def test_unsupported_members_name_themselves(run, repl, member):
    assert f"{member} is not supported" in (await repl.eval(f'{member}("f")')).error.message


async def test_a_full_workspace_refuses_writes_until_something_is_removed(ws):
    await ws.grant(limits={"max_workspace_bytes": 1_000_000})
    result = await ws.exec("""
        import fs from "node:fs";
        export default () => {
          const write = (i) => fs.writeFileSync(`${i}`, `${i}`.padEnd(2000));
          let count = 0;
          try {
            for (;;) write(count++);
          } catch (error) {
            for (let i = 0; i < 50; i++) fs.rmSync(`${i}`);
            write(count);
            return [error.code, error.errno, count > 200 && count < 500];
          }
        };
    """)
    assert result.value == ["ENOSPC", -28, True], result.error
