"""A load brings the files that it will probably need. Nothing but the count of calls may show that."""


async def test_a_package_replays_without_its_files(replaying_ws):
    ws = replaying_ws
    made = await ws.exec("""const fs = require("fs"); fs.mkdirSync("node_modules/p", { recursive: true });
        for (let n = 0; n < 30; n++) fs.writeFileSync(`node_modules/p/${n || "index"}.js`,
          n % 2 ? `exports.v = require("./${n + 1}").v + 1` : `export { v } from "./${n + 1}.js"`);
        fs.writeFileSync("node_modules/p/30.js",
          "exports.v = 0; exports.make = () => Function('return 7')()");""")
    assert made.error is None
    code = "import { v } from 'p'; import { make } from 'p/30.js'; const Function = 0; v"
    assert (await ws.repl("main").eval(code)).value == 15
    await ws.exec("require('fs').rmSync('node_modules', { recursive: true })")
    assert (await ws.repl("main").eval("[v, make()]")).value == [15, 7]


async def test_a_file_that_is_written_during_a_load_is_read_again(write, js):
    main = "require('fs').writeFileSync('next.js', 'module.exports = 2'); module.exports = require('./next')"
    await write({"main.js": main, "next.js": "module.exports = 1"})
    assert await js("require('./main')") == 2


async def test_a_file_that_is_edited_before_it_is_needed_is_read_again(write, js):
    await write({"main.js": "module.exports = () => require('./next')", "next.js": "module.exports = 1"})
    await js("const later = require('./main')")
    await write({"next.js": "module.exports = 2"})
    assert await js("later()") == 2


async def test_a_wrong_guess_does_no_harm(write, ws, js):
    specifiers = "./absent", "./bad", "./wide", "./a.node", "./p", "a:b"
    never = ", ".join(f"require('{each}')" for each in specifiers)
    await write(
        {"main.js": f"module.exports = 1 || [{never}]", "bad.js": "(", "a.node": "", "p/package.json": "{"}
    )
    await ws.fs.write_file("/workspace/wide.js", "1;".encode("utf-16"))
    assert await js("require('./main')") == 1
    assert "UTF-16" in await js("import('./wide').catch(String)")


async def test_reading_ahead_stays_within_the_payload_limit(start_daemon):
    async with start_daemon("[limits]\nmax_payload_bytes = 2000").connect() as client:
        ws = client.workspace("w")
        for n in range(40):
            text = f"module.exports = require('./{n + 1}') + 1" if n < 39 else "module.exports = 0"
            await ws.fs.write_file(f"/workspace/{n}.js", text.ljust(300 if n % 3 else 1800).encode())
        assert (await ws.repl("main").eval("require('./0')")).value == 39
