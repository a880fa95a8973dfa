// Uses of child_process that must have the same outcome in a cell and under Node. Each runs in an empty folder.

globalThis.childProcessCases = function (require) {
  const { exec, execFile, execFileSync, execSync, spawn, spawnSync } = require("child_process");
  const { once } = require("events");
  const fs = require("fs");
  const { Readable } = require("stream");
  const { pipeline } = require("stream/promises");
  const { promisify } = require("util");

  const FIELDS = ["name", "code", "errno", "syscall", "path", "spawnargs", "status", "signal", "killed", "cmd"];
  const show = (error) =>
    error && Object.fromEntries([...FIELDS, "message", "stdout", "stderr"].map((name) => [name, error[name]]));
  const result = ({ error, status, signal, output }) => [show(error), status, signal, output];
  const thrown = (run) => Promise.resolve().then(run).then(() => "nothing", show);
  const called = (start, ...args) =>
    new Promise((resolve) => start(...args, (error, ...outputs) => resolve([show(error), ...outputs])));

  function events(child) {
    const seen = [];
    child.stdout?.on("data", (data) => seen.push(`${data}`));
    for (const name of ["spawn", "exit"]) child.on(name, (...args) => seen.push([name, ...args]));
    child.on("error", (error) => seen.push(show(error)));
    return new Promise((resolve) => {
      child.on("close", (...args) => resolve([seen, args, child.exitCode, child.signalCode, child.killed]));
    });
  }

  return {
    bytes: () => execSync("printf '\\377\\000a'"),
    encodings: () => [execSync("echo é", { encoding: "utf8" }), execFileSync("echo", ["é"], { encoding: "hex" })],
    input: () => execFileSync("cat", { input: new Uint16Array([1, 258]) }),
    argumentsAreText: () => execFileSync("printf", ["[%s]", "$(echo no); *", "", "a\nb", 5], { encoding: "utf8" }),
    shell: () => result(spawnSync("echo", ["$((1 + 2))"], { shell: true })),
    otherShell: () => execSync("echo {a,b}", { shell: "/bin/bash" }),
    failure: () => thrown(() => execSync("echo out; echo err >&2; exit 3", { stdio: "pipe", encoding: "utf8" })),
    missingSync: () => [result(spawnSync("no-such-program", ["x"])), result(spawnSync("./none"))],
    missingThrown: () => thrown(() => execFileSync("no-such-program")),
    missingCwd: () => result(spawnSync("ls", { cwd: "nowhere" })),
    notExecutable() {
      fs.writeFileSync("plain", "");
      const attempts = [["./plain"], ["/tmp"], ["ls", { env: { PATH: "/nowhere" } }]];
      return attempts.map((args) => result(spawnSync(...args)));
    },
    ownCodes: () => ["exit 127", "exit 129", "no-such-program"].map((line) => spawnSync("bash", ["-c", line]).status),
    signal: () => result(spawnSync("sh", ["-c", "kill -9 $$"])),
    timeoutSync: () => result(spawnSync("sleep", ["20"], { timeout: 50, killSignal: "SIGKILL" })),
    overflowSync: () => spawnSync("head", ["-c", "5000", "/dev/zero"], { maxBuffer: 10 }).error.code,
    environment() {
      process.env.FROM_CELL = "a";
      const env = { ...process.env, PATH: `/nowhere:${process.env.PATH}`, GIVEN: 1, UNSET: undefined };
      return [execSync("echo $FROM_CELL"), execSync("printenv FROM_CELL GIVEN; echo ${UNSET-none}", { env })];
    },
    descriptors() {
      fs.mkdirSync("inner");
      fs.writeFileSync("in", "b\na\n");
      const stdio = [fs.openSync("in"), fs.openSync("inner/out", "w"), "ignore"];
      return [result(spawnSync("sort", { stdio })), execSync("cat out", { cwd: "inner" })];
    },
    async closedByTheParent() {
      const fd = fs.openSync("log", "w");
      fs.writeSync(fd, "start\n");
      const child = spawn("sh", ["-c", "echo out; echo err >&2"], { stdio: ["ignore", fd, fd] });
      fs.closeSync(fd);
      return [await once(child, "close"), fs.readFileSync("log", "utf8")];
    },
    gatheredWrites() {
      const fd = fs.openSync("lines", "w");
      for (let i = 0; i < 100; i++) fs.writeSync(fd, "line\n");
      return execSync("wc -l < lines");
    },
    callback: () => called(exec, "echo out; echo err >&2"),
    callbackFailure: () => called(execFile, "sh", ["-c", "echo err >&2; exit 2"], { encoding: "buffer" }),
    callbackMissing: () => called(execFile, "no-such-program", ["x"]),
    overflow: () => called(exec, "printf abcdefgh", { maxBuffer: 3 }),
    timeout: () => called(execFile, "sleep", ["20"], { timeout: 50 }),
    promised: () => Promise.all([promisify(exec)("echo a"), thrown(() => promisify(execFile)("false"))]),
    aborted() {
      const signal = AbortSignal.timeout(50);
      return thrown(() => promisify(execFile)("sleep", ["20"], { signal }));
    },
    order: () => events(spawn("sh", ["-c", "echo a; sleep 0.05; exit 1"])),
    missing: () => events(spawn("no-such-program")),
    killed() {
      const child = spawn("sleep", ["20"]);
      setTimeout(() => child.kill("SIGINT"), 50);
      return events(child);
    },
    async killedAfterWriting() {
      let seen;
      // A cell cannot see how far a command is, so this allows more time until the kill comes late enough.
      for (let delay = 50; delay < 10_000 && !fs.existsSync("work"); delay *= 2) {
        const child = spawn("sh", ["-c", "echo out; : > work; exec sleep 20"]);
        setTimeout(() => child.kill("SIGINT"), delay);
        seen = await events(child);
      }
      return [seen, fs.existsSync("work")];
    },
    killedAtOnce() {
      const child = spawn("sleep", ["20"]);
      const seen = events(child);
      setTimeout(() => child.kill(), 1);
      return seen;
    },
    openInput() {
      const child = spawn("sleep", ["20"], { timeout: 20 });
      child.stdin.write("a");
      return events(child);
    },
    async slowInput() {
      const child = spawn("cat");
      await once(child, "spawn");
      child.stdin.write("a");
      await new Promise((resolve) => setTimeout(resolve, 5));
      child.stdin.end("b");
      return Buffer.concat(await child.stdout.toArray());
    },
    async piped() {
      const [first, second] = [spawn("sort"), spawn("uniq")];
      first.stdout.pipe(second.stdin);
      const feeding = pipeline(Readable.from(["b\na\nb\n"]), first.stdin);
      const [, lines] = await Promise.all([feeding, second.stdout.toArray()]);
      return Buffer.concat(lines);
    },
    async readThenWait() {
      const child = spawn("sh", ["-c", "head -c 200000 /dev/zero; echo err >&2; exec >&- 2>&-; sleep 0.05"]);
      let size = 0;
      for await (const piece of child.stdout) size += piece.length;
      for await (const piece of child.stderr) size += piece.length;
      return [size, await once(child, "close")];
    },
    badArguments: () =>
      Promise.all(
        [
          () => spawn(""),
          () => spawn("a", "b"),
          () => spawn("a", ["\0"]),
          () => exec(1),
          () => execFile("a", [], {}, "b"),
          () => execSync("a", { timeout: -1 }),
          () => execSync("a", { killSignal: "SIGNONE" }),
          () => spawnSync("a", { input: 1 }),
          () => spawn("a", { signal: 1 }),
          () => spawn("a", { stdio: "none" }),
        ].map(async (run) => (await thrown(run)).code),
      ),
  };
};
