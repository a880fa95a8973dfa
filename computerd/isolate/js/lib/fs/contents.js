// Reading and writing whole files.

const errors = require("errors");
const { isUtf8, toPath, toOptions, toInteger, toMode, toBuffer } = require("fs/arguments");
const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_APPEND } = require("fs/constants");

const CREATES = { r: 0, w: O_CREAT | O_TRUNC, a: O_CREAT | O_APPEND };

function toFlags(flag) {
  if (typeof flag === "number") return toInteger(flag, "flags", 0, 0x7fffffff);
  if (typeof flag !== "string" || !/^(?:[rwa]|[ra]s|s[ra]|[wa]x|x[wa])\+?$/.test(flag)) {
    throw errors.invalidArgValue("flags", flag);
  }
  const letter = "sx".includes(flag[0]) ? flag[1] : flag[0];
  const access = flag.endsWith("+") ? O_RDWR : letter === "r" ? 0 : O_WRONLY;
  return CREATES[letter] | access | (flag.includes("x") ? O_EXCL : 0);
}

function* checkSignal(form, { signal }) {
  if (signal === undefined || form === "sync") return;
  if (typeof signal?.aborted !== "boolean")
    throw errors.invalidArgType("options.signal", "AbortSignal", signal);
  // By way of a wait, so that a callback gets the error and its caller does not.
  if (signal.aborted) yield { wait: Promise.reject(errors.abortError(signal)) };
}

function toFile(path) {
  if (typeof path === "number") throw errors.unsupported("A file descriptor in place of a path");
  return toPath(path);
}

function toBytes(data, encoding) {
  if (typeof data === "string") {
    if (!encoding || isUtf8(encoding)) return host.native("text.encodeUtf8", data);
    return toBytes(require("buffer").Buffer.from(data, encoding));
  }
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  throw errors.invalidArgType(
    "data",
    "of type string or an instance of Buffer, TypedArray, or DataView",
    data,
  );
}

const isIterable = (data) =>
  typeof data === "object" &&
  !ArrayBuffer.isView(data) &&
  (data?.[Symbol.iterator] || data?.[Symbol.asyncIterator]);

// The pieces are written as one, so a source that fails half way leaves the file as it was.
async function gather(pieces, encoding) {
  const parts = [];
  for await (const piece of pieces) {
    parts.push(
      ArrayBuffer.isView(piece) ? toBytes(piece).slice() : require("buffer").Buffer.from(piece, encoding),
    );
  }
  return toBytes(require("buffer").Buffer.concat(parts));
}

function* write(form, path, data, given, defaultFlags) {
  const options = toOptions(given);
  const streamed = form === "promise" && isIterable(data);
  const bytes = streamed ? yield { wait: gather(data, options.encoding) } : toBytes(data, options.encoding);
  const flags = options.flag ? toFlags(options.flag) : defaultFlags;
  const request = ["writeFile", toFile(path), bytes, flags, toMode(options.mode ?? 0o666)];
  yield* checkSignal(form, options);
  yield request;
}

module.exports = {
  *readFile(path, given) {
    const options = toOptions(given);
    const { encoding, flag } = options;
    const flags = flag === undefined || flag === null ? 0 : toFlags(flag);
    const request =
      flags === 0 || flags === O_RDWR ? ["readFile", toFile(path)] : ["openAndRead", toFile(path), flags];
    yield* checkSignal(this, options);
    const bytes = yield request;
    if (isUtf8(encoding)) return host.native("text.decodeUtf8", bytes);
    return encoding ? toBuffer(bytes).toString(encoding) : toBuffer(bytes);
  },

  writeFile(path, data, options) {
    return write(this, path, data, options, O_WRONLY | CREATES.w);
  },

  appendFile(path, data, options) {
    return write(this, path, data, options, O_WRONLY | CREATES.a);
  },

  *truncate(path, length = 0) {
    const file = toFile(path);
    yield [
      "truncate",
      file,
      Math.max(0, toInteger(length, "len", Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER)),
    ];
  },
};
