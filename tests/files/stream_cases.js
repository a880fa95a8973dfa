// Programs that must do the same in a cell as in Node. Each gets `log`, in an empty working folder.
(async (require, folder) => {
  const fs = require("fs");
  const fsp = require("fs/promises");
  const readline = require("readline");
  const { once } = require("events");
  const { promisify } = require("util");
  const { Duplex, PassThrough, Readable, Transform, Writable, compose, ...stream } = require("stream");
  const { finished, pipeline } = require("stream/promises");
  const { buffer, json, text } = require("stream/consumers");

  let log;
  let path;
  const EVENTS = ["open", "ready", "drain", "pause", "resume", "end", "finish", "close", "pipe", "unpipe"];
  const watch = (name, emitter) => {
    for (const event of EVENTS) emitter.on(event, () => log(`${name} ${event}`));
    return emitter.on("error", (error) => log(`${name} error ${error.code ?? error.message}`));
  };
  const closed = (emitter) => new Promise((resolve) => emitter.on("close", resolve));
  const attempt = async (action) => {
    try {
      log(await action());
    } catch (error) {
      log(error.name, error.code ?? error.message, error.syscall);
    }
  };
  const file = (content) => (fs.writeFileSync(path, content), path);
  const collect = (iterable) => Readable.from(iterable).toArray();
  const contents = (name = path) => fs.readFileSync(name, "latin1");
  const slowSink = (options) =>
    new Writable({ ...options, write: (chunk, _, done) => (log(`got ${chunk}`), setTimeout(done, 0)) });
  let seed = 1;
  const random = (below) => (seed = (seed * 48271) % 0x7fffffff) % below;
  const digest = (bytes) => require("crypto").createHash("md5").update(bytes).digest("hex");

  const cases = {
    async "back-pressure holds a generator back"() {
      function* numbers() {
        for (let i = 0; i < 8; i++) yield (log(`made ${i}`), i);
      }
      const source = watch("source", Readable.from(numbers(), { highWaterMark: 2 }));
      await pipeline(source, watch("sink", slowSink({ objectMode: true, highWaterMark: 2 })));
    },
    async "chunks are joined as in Node"() {
      async function* words() {
        yield* ["a", "b", "c", "d"];
      }
      const upper = new Transform({ transform: (chunk, _, done) => done(null, `${chunk}`.toUpperCase()) });
      for await (const chunk of Readable.from(words()).pipe(upper)) log(`${chunk}`);
    },
    async "an error waits for a listener that comes after an await"() {
      const failing = await (async () => new PassThrough().destroy(new Error("early")))();
      await closed(watch("late", failing));
    },
    async "a failing stage destroys the others"() {
      const stage = new Transform({ transform: (chunk, _, done) => done(`${chunk}` === "b" ? new Error("bad") : null, chunk) });
      const stages = [Readable.from(["a", "b", "c"]), stage, new PassThrough().resume()];
      await attempt(() => pipeline(stages.map((each, index) => watch(index, each))));
      log(stages.map((each) => each.destroyed));
      await new Promise((resolve) => setTimeout(resolve, 0));
    },
    async "misuse and aborts"() {
      const sink = watch("sink", slowSink());
      await attempt(() => sink.write(1));
      sink.end().write("late", (error) => log(error.code));
      await closed(sink);
      await attempt(() => finished(new PassThrough().destroy()));
      const controller = new AbortController();
      setTimeout(() => controller.abort(), 0);
      await attempt(() => pipeline(new PassThrough(), slowSink(), { signal: controller.signal }));
      await attempt(() => promisify(stream.pipeline)(Readable.from("x"), slowSink()));
    },
    async "helpers and consumers"() {
      const numbers = () => Readable.from([1, 2, 3, 4]);
      log(await numbers().map(async (n) => n * 2, { concurrency: 2 }).filter((n) => n > 2).drop(1).toArray());
      log(await numbers().flatMap((n) => [n, n]).take(3).reduce((a, b) => a + b), await numbers().some((n) => n > 3));
      log(await json(Readable.from([Buffer.from('["\xe9'), '"]'])), `${await buffer(Readable.from(["a", Buffer.from("b")]))}`);
      async function* twice(source) {
        for await (const chunk of source) yield `${chunk}${chunk}`;
      }
      log(await text(Readable.from(["a", "b"]).pipe(compose(twice, new PassThrough()))));
    },
    async "web streams"() {
      log(await text(Readable.fromWeb(Readable.toWeb(fs.createReadStream(file("there and back"))))));
      await new Blob(["to a file"]).stream().pipeTo(Writable.toWeb(fs.createWriteStream(path)));
      log(contents());
      const both = Duplex.fromWeb(Duplex.toWeb(new PassThrough()));
      log(await text(both.end("through")));
      await pipeline(Readable.from(["x"]), Writable.fromWeb(new WritableStream({ write: (chunk) => log(`${chunk}`) })));
      await pipeline(new Blob(["mixed"]).stream(), new TransformStream(), fs.createWriteStream(path));
      log(contents());
      const failing = () => new ReadableStream({ pull: (controller) => controller.error(new Error("web")) });
      await attempt(() => text(Readable.fromWeb(failing())));
      await attempt(() => pipeline(failing(), slowSink()));
      await attempt(() => text(Readable.toWeb(fs.createReadStream(`${path}-none`))));
      await pipeline(Readable.from(["sink"]), new WritableStream({ write: (chunk) => log(`${chunk}`) }));
      await attempt(() => finished(failing()));
      const short = new Blob(["x"]).stream();
      await Promise.all([finished(short), text(short)]);
    },
    async "a read stream's events and ranges"() {
      const reader = watch("reader", fs.createReadStream(file("0123456789"), { start: 2, end: 8, highWaterMark: 3 }));
      await closed(reader.on("data", (chunk) => log(`${chunk}`, reader.bytesRead)));
      log(await fs.createReadStream(file("é€😀"), { encoding: "utf8", highWaterMark: 1 }).toArray());
      await closed(watch("missing", fs.createReadStream(`${path}-none`)));
      await closed(watch("folder", fs.createReadStream(folder)).resume());
      await closed(watch("early", fs.createReadStream(path)).destroy());
      await attempt(() => fs.createReadStream(path, { start: 3, end: 1 }));
    },
    async "a write stream's events and back-pressure"() {
      const writer = watch("writer", fs.createWriteStream(path, { highWaterMark: 4 }));
      log(writer.pending, writer.write("a"), writer.write("éé"), writer.writableLength);
      await once(writer, "drain");
      writer.write("6869", "hex", () => log("written"));
      await closed(writer.end("!"));
      log(contents(), writer.bytesWritten);
      await closed(fs.createWriteStream(path, { flags: "r+", start: 1 }).end("XY"));
      await closed(fs.createWriteStream(path, { flags: "a", encoding: "latin1" }).end("é"));
      await closed(watch("exists", fs.createWriteStream(path, { flags: "wx" })).end("no"));
      log(contents());
    },
    async "long streams keep their bytes and their chunk size"() {
      const block = Buffer.from(Array.from({ length: 50021 }, () => random(256)));
      await pipeline(Readable.from(Array(120).fill(block)), fs.createWriteStream(path));
      const chunks = await fs.createReadStream(path, { start: 7, end: 5900000 }).toArray();
      log(digest(Buffer.concat(chunks)), [...new Set(chunks.map((chunk) => chunk.length))]);
    },
    async "every flag"() {
      for (const flag of ["r", "r+", "rs+", "w", "wx", "w+", "wx+", "a", "ax", "a+", "as", "q"]) {
        for (const exists of [true, false]) {
          if (exists) file("old");
          else fs.rmSync(path, { force: true });
          await attempt(async () => {
            const fd = fs.openSync(path, flag);
            await attempt(() => fs.writeSync(fd, "N"));
            await attempt(() => fs.readFileSync(fd, "utf8"));
            await attempt(() => fs.writeSync(fd, "P", 5));
            await attempt(() => fs.ftruncateSync(fd, fs.fstatSync(fd).size + 1));
            fs.closeSync(fd);
            await attempt(() => fs.closeSync(fd));
            return contents();
          });
        }
      }
    },
    "random reads and writes across chunks"() {
      const fd = fs.openSync(path, "w+");
      const near = () => Math.max(0, random(4) * 65536 + random(5) - 2 + (random(2) ? 0 : random(65536)));
      for (let i = 0; i < 120; i++) {
        const [bytes, position] = [Buffer.alloc(random(2) ? near() : random(9), i), random(3) ? near() : null];
        const kind = random(9);
        if (kind === 0) fs.ftruncateSync(fd, near());
        else if (kind < 4) fs.writeSync(fd, bytes, 0, bytes.length, position);
        else log(fs.readSync(fd, bytes, 0, bytes.length, position), digest(bytes));
      }
      log(digest(fs.readFileSync(path)));
    },
    "long runs of small writes are seen at once"() {
      const fds = [fs.openSync(path, "w+"), fs.openSync(path, "a+"), fs.openSync(`${path}-other`, "w+")];
      const bytes = Buffer.alloc(4);
      for (let i = 0; i < 1500; i++) {
        const fd = fds[random(8) ? (i >> 7) % 3 : random(3)];
        fs.writeSync(fd, bytes.fill(i), 0, 4, random(20) ? null : random(99));
        if (random(150) === 0) log(fs.readSync(fd, bytes, 0, 4, random(2) ? null : i), bytes.toString("hex"));
        if (random(200) === 0) log(digest(fs.readFileSync(path)));
      }
      log(digest(fs.readFileSync(path)), digest(fs.readFileSync(`${path}-other`)));
    },
    async "callbacks and their arguments"() {
      const fd = await promisify(fs.open)(file("abcdefgh"), "r+");
      const call = (name, ...args) =>
        attempt(() => new Promise((done) => fs[name](fd, ...args, (error, ...rest) => done([error?.code, `${rest}`.slice(0, 20)]))));
      await call("read", Buffer.alloc(3), 1, 2, null);
      await call("read", Buffer.alloc(2), { position: 6n });
      await call("read", { buffer: Buffer.alloc(2) });
      await call("read");
      await call("read", Buffer.alloc(2), 1, 5, 0);
      await call("readv", [Buffer.alloc(2), Buffer.alloc(9)], 1);
      await call("write", "6869", 0, "hex");
      await call("write", Buffer.from("xyz"), 1);
      await call("write", 5);
      await call("writev", [Buffer.from("1"), Buffer.from("2")], 3);
      for (const name of ["fsync", "fdatasync"]) await call(name);
      await call("fchmod", 0o600);
      await call("futimes", 5, 6);
      log(fs.fstatSync(fd).mode, fs.fstatSync(fd).mtimeMs, await promisify(fs.read)(fd, Buffer.alloc(2), 0, 2, 0));
      await call("appendFile", "!");
      await call("close");
      await call("fstat");
      log(contents());
    },
    async "a FileHandle"() {
      const handle = await fsp.open(file("one\ntwo\n"), "r+");
      log(await handle.read(Buffer.alloc(4)), await handle.readFile("utf8"), await handle.write("three"));
      await handle.writeFile(["\nfo", "ur"]);
      await fsp.appendFile(handle, "!");
      log((await handle.stat()).size, await collect(handle.readLines({ start: 0 })));
      await attempt(() => handle.close());
      await attempt(() => handle.stat());
      const other = await fsp.open(path, "w+");
      await pipeline(Readable.from(["by a stream"]), other.createWriteStream());
      const last = await fsp.open(path);
      log(other.fd, await text(last.readableWebStream({ type: "bytes" })));
      await last.close();
    },
    async "an open file that is renamed, replaced or removed"() {
      const fd = fs.openSync(file("first"), "r+");
      const look = () => log(fs.readSync(fd, Buffer.alloc(99), 0, 99, 0), fs.readdirSync(folder).includes("moved"));
      fs.renameSync(path, `${folder}/moved`);
      fs.writeSync(fd, "first, longer");
      log(contents(`${folder}/moved`));
      fs.renameSync(file("second"), `${folder}/moved`);
      look();
      const inner = fs.openSync(`${fs.mkdirSync(path, { recursive: true })}/inner`, "w+");
      await fsp.rm(path, { recursive: true });
      fs.unlinkSync(`${folder}/moved`);
      fs.writeSync(inner, "still here", 0);
      log(fs.readFileSync(inner, "utf8"));
      look();
      [fd, inner].forEach((each) => fs.closeSync(each));
    },
    async "opendir"() {
      fs.mkdirSync(`${path}/a/b`, { recursive: true });
      const folders = await fsp.opendir(path);
      for await (const entry of folders) log(entry.name, entry.isDirectory());
      await attempt(() => folders.close());
      const again = fs.opendirSync(`${path}/a`);
      log(again.readSync().name, await again.read(), await promisify(again.close).call(again));
      await attempt(() => fsp.opendir(`${path}/none`));
    },
    async "lines, wherever the chunks are cut"() {
      const bytes = Buffer.from("\ufeffa\r\n\r\né€\r😀\n\n\r\rlast");
      for (let size = 1; size < 8; size++) {
        const input = () => fs.createReadStream(file(bytes), { highWaterMark: size });
        log(await collect(readline.createInterface({ input: input(), crlfDelay: Infinity })));
      }
      const lines = watch("lines", readline.createInterface(Readable.from(["a\nb", "c\nd"])));
      await closed(lines.on("line", log));
      await attempt(() => readline.createInterface(fs.createReadStream(`${path}-none`))[Symbol.asyncIterator]().next());
      await attempt(() => lines.question("?", log));
    },
    async "questions"() {
      const [input, output] = [new PassThrough(), new PassThrough()];
      const lines = require("readline/promises").createInterface({ input, output });
      setTimeout(() => input.write("ann\n"), 0);
      log(await lines.question("Name? "), `${output.read()}`);
      await attempt(() => lines.question("Age? ", { signal: AbortSignal.abort() }));
      lines.close();
    },
  };

  const logs = {};
  for (const [name, run] of Object.entries(cases)) {
    const entries = (logs[name] = []);
    log = (...values) => void entries.push(JSON.stringify(values));
    path = `${folder}/${Object.keys(logs).length}`;
    await attempt(run);
    await new Promise((resolve) => setTimeout(resolve, 0));
  }
  return logs;
})
