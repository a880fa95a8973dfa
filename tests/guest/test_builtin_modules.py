"""Every module of Node loads. What it has agrees with Node, and what it lacks says so when it is used."""

import json
import random

from tests.guest.node_agreement import assert_agrees, lines

# OpenSSL's constants are left out of the old flat module, and so are Node's private names.
EXPORTS = """
    const names = [...require("module").builtinModules, "node:test", "node:test/reporters", "node:sea"];
    const isPublic = (module, name) => !module.startsWith("_") && !name.startsWith("_")
      && (module !== "constants" || /^(E[A-Z2]+$|SIG|O_|S_I|._OK)/.test(name));
    const exported = (module) => Object.keys(require(module)).filter((name) => isPublic(module, name));
    console.log(JSON.stringify(names.map((module) => [module, exported(module)])))
"""


async def test_every_module_has_every_named_export(js, node):
    imports = []
    for module, names in node(EXPORTS):
        for spelled in {module, f"node:{module.removeprefix('node:')}"}:
            taken = ", ".join(f"{name} as m{len(imports)}_{name}" for name in names)
            imports.append(f"import m{len(imports)}, {{ {taken} }} from '{spelled}';")
    await js(f"require('fs').writeFileSync('all.mjs', {json.dumps(''.join(imports))})")
    await js("import './all.mjs'")


async def test_what_is_lacking_can_be_extended_and_names_what_to_use(js, repl):
    await js("class Mine extends require('net').Socket {}")
    for code, advice in {
        "new Mine()": "fetch()",
        "require('child_process').fork('a.js')": "use spawn",
        "require('http').createServer()": "cannot listen",
        "for await (const chunk of process.stdin);": "read a file",
        "require('readline').createInterface({ input: process, output: process, terminal: true })": "leave",
        "require('url').pathToFileURL('a', { windows: true })": "windows",
        "require('vm').runInThisContext('1')": "import",
        "new (require('vm').Script)('1')": "import",
        "process.getBuiltinModule('node:dns').promises.lookup()": "fetch()",
    }.items():
        error = (await repl.eval(code)).error
        assert (error.code, advice in error.message) == ("ERR_NOT_SUPPORTED", True), code


async def test_only_modules_that_work_are_offered(ws):
    offered = set((await ws.describe()).builtin_modules)
    assert offered >= {"fs", "http", "node:test"}
    assert not offered & {"child_process", "net", "vm", "async_hooks", "worker_threads", "_http_agent"}


async def test_a_store_is_right_or_throws(js):
    code = """const { AsyncLocalStorage } = require("async_hooks"), storage = new AsyncLocalStorage();
              const read = () => { try { return storage.getStore() ?? "none" } catch (e) { return e.code } };
              [read(), ...await storage.run(1, async () => {
                const bound = AsyncLocalStorage.bind(read);
                const early = [read(), storage.run(2, read), storage.exit(read)];
                return [...early, await 0, read(), storage.run(3, bound)];
              })]"""
    assert await js(code) == ["none", 1, 2, "none", 0, "ERR_NOT_SUPPORTED", 1]


async def test_small_modules_agree_with_node(js, node):
    sources = r"""
        ["test", "node:test", "node:node:test", "sys", "node:vm", "punycode/"].map(require("module").isBuiltin)
        [require("http").STATUS_CODES, require("http").METHODS, require("os").constants]
        [new (require("https").Agent)({ maxSockets: 3 })].map((a) => [a.maxSockets, a.protocol, a.defaultPort])
        [require("punycode").toASCII("mañana.com"), require("punycode").ucs2.decode("a😀")]
        [-2, -13, -111, -99999].map(require("util").getSystemErrorName)
        Object.entries(require("util").parseEnv('A=1 # c\n# B=2\nexport C="x\\ny"\nD=\'a\nb\'\nE=\nF=a=b')).sort()
        new Promise((resolve, _, { port1, port2 } = new MessageChannel()) => (port1.postMessage([1n]), port2.onmessage = (event) => (port1.close(), resolve(event.data))))
        new Promise((resolve, _, { port1, port2 } = new MessageChannel()) => (port1.postMessage(1), port1.close(), port2.on("message", resolve).on("close", resolve)))
        [`${new URLSearchParams(null)}`, Buffer.isBuffer(require("os").userInfo({ encoding: "buffer" }).homedir)]
        ((d, seen = []) => (d.subscribe("c", (...a) => seen.push(a)), d.channel("c").publish(1), seen))(require("diagnostics_channel"))
        (async (t, seen = []) => (t.subscribe(Object.fromEntries(["start", "end", "asyncStart", "asyncEnd", "error"].map((n) => [n, (c) => seen.push(n + c.result)]))), t.traceSync(() => 1), await t.tracePromise(async () => 2), await t.tracePromise(async () => { throw 3 }).catch(() => {}), t.traceCallback((f) => f(null, 4), 0, {}, null, () => {}), seen))(require("diagnostics_channel").tracingChannel("t"))
    """  # noqa: E501
    await assert_agrees(js, node, lines(sources))


def spellings(seed, pieces, most, count):
    rng = random.Random(seed)
    return [rng.choices(pieces, k=rng.randint(0, most)) for _ in range(count)]


async def test_addresses_agree_with_node(js, node):
    groups = ["1", "ffff", "0", "a", "", "", "12345", "1.2.3.4", "1%eth0"]
    texts = [":".join(each) for each in spellings(1, groups, 9, 1500)]
    texts += [".".join(each) for each in spellings(2, ["0", "9", "255", "256", "01", "17"], 5, 300)]
    texts += ["1:2:3:4:5:6:7:8", "1:2:3:4:5:6:1.2.3.4", "1:2:3:4:5:6:7::", "::2:3:4:5:6:7:8"]
    await assert_agrees(js, node, [f"require('net').isIP({json.dumps(text)})" for text in texts])


async def test_windows_paths_agree_with_node(js, node):
    rng = random.Random(3)
    roots = ["", "", "\\", "/", "C:\\", "c:/", "D:", "\\\\server\\share\\"]
    names = ["a", "B.txt", "..", ".", ".hidden", "x.tar.gz"]
    paths = [
        json.dumps(rng.choice(roots) + rng.choice("\\/").join(each) + rng.choice(["", "", "\\"]) * bool(each))
        for each in spellings(4, names, 3, 120)
    ]
    sources = []
    for path, other in zip(paths, reversed(paths), strict=True):
        sources += [
            f"{name}({path})"
            for name in ("normalize", "dirname", "basename", "extname", "isAbsolute", "parse")
        ]
        sources += [f"join({path}, {other})", f"resolve('C:/w', 'D:/w', {path}, {other})"]
        sources += [f"relative('C:/a/b', require('path').win32.resolve('D:/w', {path}))"]
    await assert_agrees(js, node, [f"require('path/win32').{source}" for source in sources])


async def test_parse_args_agrees_with_node(js, node):
    options = """{ file: { type: "string", short: "f" }, all: { type: "boolean", short: "v", multiple: true },
                   color: { type: "boolean", default: true }, tag: { type: "string", multiple: true } }"""
    words = """-f -v -vv -vfx -vf -fa=b --file --file= --file=-x --tag --tag=a --color --no-color --color=1
               -x --x=1 -- - a b"""
    modes = [
        "allowPositionals: true",
        "strict: false",
        "allowNegative: true",
        "strict: false, allowNegative: true",
    ]
    sources = [
        f"require('util').parseArgs({{ args: {args}, options: {options}, tokens: true, {modes[n % 4]} }})"
        for n, args in enumerate(spellings(5, words.split(), 4, 400))
    ]
    await assert_agrees(js, node, sources)
