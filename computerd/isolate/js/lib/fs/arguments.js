// Checks of the arguments that operations share. Each returns what the bridge call takes.

const { checkInteger } = require("checks");
const errors = require("errors");
const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_APPEND } = require("fs/constants");

const MAX_TIME_MS = 8.64e15;
// Most sessions use only UTF-8, and need not load the other encodings.
const isUtf8 = (encoding) => !encoding || encoding === "utf8" || encoding === "utf-8";

function toPath(value, name = "path") {
  let path = value;
  if (value instanceof Uint8Array) {
    path = host.native("text.decodeUtf8", value);
    if (path.includes("\ufffd") && !require("buffer").isUtf8(value)) {
      throw errors.unsupported("A file name that is not UTF-8");
    }
  } else if (typeof value !== "string") {
    if (!value?.href || !value.protocol) {
      throw errors.invalidArgType(name, "of type string or an instance of Buffer or URL", value);
    }
    path = require("url").fileURLToPath(value);
  }
  if (path.includes("\0")) {
    throw errors.invalidArgValue(name, path, "must be a string, Uint8Array, or URL without null bytes");
  }
  return path.toWellFormed();
}

// For the operations that take an encoding in place of their options.
function toOptions(value) {
  if (value === undefined || value === null || typeof value === "function") return {};
  const options = typeof value === "string" ? { encoding: value } : value;
  if (typeof options !== "object")
    throw errors.invalidArgType("options", "one of type string or object", value);
  const { encoding } = options;
  if (!isUtf8(encoding) && encoding !== "buffer" && !require("buffer").Buffer.isEncoding(encoding)) {
    throw errors.invalidArgValue("encoding", encoding, "is invalid encoding");
  }
  return options;
}

function toBoolean(options, name, fallback = false) {
  const { [name]: value = fallback } = options;
  errors.expectType(`options.${name}`, "boolean", value);
  return value;
}

function toMode(value) {
  if (typeof value === "string" && !/^[0-7]+$/.test(value)) {
    throw errors.invalidArgValue("mode", value, "must be a 32-bit unsigned integer or an octal string");
  }
  return checkInteger(typeof value === "string" ? parseInt(value, 8) : value, "mode", 0, 0xffffffff);
}

const CREATES = { r: 0, w: O_CREAT | O_TRUNC, a: O_CREAT | O_APPEND };

function toFlags(flag) {
  if (typeof flag === "number") return checkInteger(flag, "flags", 0, 0x7fffffff);
  if (typeof flag !== "string" || !/^(?:[rwa]|[ra]s|s[ra]|[wa]x|x[wa])\+?$/.test(flag)) {
    throw errors.invalidArgValue("flags", flag);
  }
  const letter = "sx".includes(flag[0]) ? flag[1] : flag[0];
  const access = flag.endsWith("+") ? O_RDWR : letter === "r" ? 0 : O_WRONLY;
  return CREATES[letter] | access | (flag.includes("x") ? O_EXCL : 0);
}

function toMilliseconds(time) {
  const seconds = typeof time === "string" ? Number(time) : time;
  let ms = NaN;
  if (host.classOf(Object(time)) === "Date") ms = time.getTime();
  else if (typeof seconds === "number")
    ms = typeof time === "number" && time < 0 ? Date.now() : seconds * 1000;
  if (Math.abs(ms) <= MAX_TIME_MS) return ms;
  throw errors.invalidArgType("time", "an instance of Date or a time in seconds", time);
}

function toBytes(data, encoding) {
  if (typeof data === "string") {
    return isUtf8(encoding) ? host.native("text.encodeUtf8", data) : require("buffer").Buffer.from(data, encoding);
  }
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  throw errors.invalidArgType("data", "of type string or an instance of Buffer, TypedArray, or DataView", data);
}

const toLength = (length) =>
  Math.max(0, checkInteger(length, "len", Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER));

// The `mode` of access and copyFile: three bits.
const toModeBits = (value) =>
  checkInteger(typeof value === "number" ? Math.trunc(value) : (value ?? 0), "mode", 0, 7);

// A name or path, in the encoding that the caller asked for.
function encodeName(name, { encoding }) {
  if (isUtf8(encoding)) return name;
  const bytes = require("buffer").Buffer.from(name);
  return encoding === "buffer" ? bytes : bytes.toString(encoding);
}

module.exports = {
  isUtf8,
  toPath,
  toOptions,
  toBoolean,
  toMode,
  toModeBits,
  toFlags,
  toMilliseconds,
  toLength,
  toBytes,
  encodeName,
};
