// One real call of each package. Its text is run as a cell and in Node, so it can use nothing else in this file.
// `server` is the origin of ../server.py.
module.exports = {
  axios: async (server) => {
    const { default: axios } = await import("axios");
    const api = axios.create({ baseURL: server, timeout: 20_000, headers: { "X-Key": "k" } });
    const answers = [await api.post("/echo", { a: "é" }, { params: { q: 1 } }), await api.get("/moved")];
    return [
      ...answers.map(({ data }) => data),
      await api.get("/missing").catch((error) => error.response.status),
    ];
  },
  "node-fetch": async (server) => {
    const { default: fetch } = await import("node-fetch");
    const [posted, moved] = [
      await fetch(`${server}/echo`, { method: "PUT", body: "é" }),
      await fetch(`${server}/moved`),
    ];
    return [await posted.json(), moved.redirected, await moved.json()];
  },
  openai: async (server) => {
    const { default: OpenAI } = await import("openai");
    const { completions } = new OpenAI({ apiKey: "test", baseURL: `${server}/v1` }).chat;
    const request = { model: "m", messages: [{ role: "user", content: "one two" }] };
    const words = [];
    for await (const chunk of await completions.create({ ...request, stream: true }))
      words.push(chunk.choices[0].delta);
    return [(await completions.create(request)).choices, words];
  },
  "@anthropic-ai/sdk": async (server) => {
    const { default: Anthropic } = await import("@anthropic-ai/sdk");
    const { messages } = new Anthropic({ apiKey: "test", baseURL: server });
    return (await messages.create({ model: "m", max_tokens: 9, messages: [{ role: "user", content: "hi" }] }))
      .content;
  },
  express: async () => {
    const app = require("express")().get("/hi/:name", (request, response) => response.json(request.params));
    const listener = app.listen(0, "127.0.0.1");
    await require("events").once(listener, "listening");
    return (await fetch(`http://127.0.0.1:${listener.address().port}/hi/ann`)).json();
  },
  ws: async () => {
    const [{ WebSocket, WebSocketServer }, { once }] = [await import("ws"), require("events")];
    const listener = new WebSocketServer({ port: 0, host: "127.0.0.1" }).on("connection", (peer) =>
      peer.send("hi"),
    );
    await once(listener, "listening");
    return `${(await once(new WebSocket(`ws://127.0.0.1:${listener.address().port}`), "message"))[0]}`;
  },
  // Its HTTP client, which needs no browser to be installed.
  playwright: async (server) => {
    const { request } = await import("playwright");
    return (await (await request.newContext()).get(`${server}/echo`)).json();
  },
  jsonwebtoken: async () => {
    const { default: jwt } = await import("jsonwebtoken");
    const token = jwt.sign({ sub: "ann", iat: 1 }, "secret");
    return [
      token,
      jwt.verify(token, "secret"),
      await new Promise((resolve) => jwt.verify(token, "other", resolve)),
    ];
  },
  jose: async () => {
    const { SignJWT, jwtVerify } = await import("jose");
    const key = new TextEncoder().encode("s".repeat(32));
    const token = await new SignJWT({ sub: "ann" }).setProtectedHeader({ alg: "HS256" }).sign(key);
    return [token, (await jwtVerify(token, key)).payload];
  },
  bcryptjs: async () => {
    const { default: bcrypt } = await import("bcryptjs");
    return [
      bcrypt.hashSync("pw", `$2b$04$${"a".repeat(22)}`),
      await bcrypt.compare("pw", await bcrypt.hash("pw", 4)),
    ];
  },
  "crypto-js": async () => {
    const { AES, SHA256, enc } = require("crypto-js");
    return [`${SHA256("a")}`, AES.decrypt(`${AES.encrypt("text", "key")}`, "key").toString(enc.Utf8)];
  },
  "fs-extra": async () => {
    const { default: fs } = await import("fs-extra");
    await fs.emptyDir("extra");
    await fs.outputJson("extra/a/b.json", { n: 1 });
    await fs.copy("extra/a", "extra/c");
    await fs.move("extra/c/b.json", "extra/d/e.json");
    fs.removeSync("extra/a");
    const streamed = await fs.createReadStream("extra/d/e.json", "utf8").toArray();
    return [await fs.readJson("extra/d/e.json"), await fs.pathExists("extra/a"), streamed];
  },
  glob: async () => (await (await import("glob")).glob("node_modules/semver/{classes,ranges}/*.js")).sort(),
  "fast-glob": async () => (await (await import("fast-glob")).default("node_modules/semver/**/v*.js")).sort(),
  minimatch: async () =>
    ["a/b/c.js", "a/.d.js", "a/c.ts"].filter((await import("minimatch")).minimatch.filter("a/**/*.{js,md}")),
  chalk: async () => new (await import("chalk")).Chalk({ level: 3 }).bold.hex("#ff8000")("warm"),
  commander: async () => {
    const program = new (await import("commander")).Command("tool").option(
      "-n, --count <n>",
      "how many",
      Number,
    );
    program.argument("<file>").parse(["-n", "3", "a.txt"], { from: "user" });
    return [program.opts(), program.args, program.helpInformation()];
  },
  yargs: async () => {
    const { default: yargs } = await import("yargs");
    return yargs(["-n", "3", "--dry-run", "a.txt"])
      .scriptName("tool")
      .option("count", { alias: "n", type: "number" })
      .boolean("dry-run")
      .parse();
  },
  winston: async () => {
    const { createLogger, format, transports } = (await import("winston")).default;
    const lines = new (require("stream").PassThrough)({ encoding: "utf8" });
    const both = [new transports.Stream({ stream: lines }), new transports.Console()];
    createLogger({ format: format.json(), transports: both }).warn("low disk", { free: 3 });
    return require("events").once(lines, "data");
  },
  pino: async () => {
    const [{ default: pino }, lines] = [await import("pino"), []];
    pino().info("to standard output");
    pino({ base: null, timestamp: false }, { write: (line) => lines.push(line) })
      .child({ job: 1 })
      .warn({ free: 3 }, "low");
    return lines;
  },
};
