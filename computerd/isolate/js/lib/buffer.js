// node:buffer. There is no shared pool: every Buffer has memory of its own, and it starts zeroed.

const { isArrayBuffer, window, concat, compare, find } = require("buffer/bytes");
const { checkUint8Array, checkBinary, checkData, outOfBounds } = require("buffer/checks");
const { utf8, utf16le, findCodec, codecFor } = require("buffer/codecs");
const { checkInteger } = require("checks");
const {
  nodeError,
  invalidArgType,
  invalidArgValue,
  outOfRange,
  expectType,
  unsupportedMembers,
} = require("errors");

const MAX_LENGTH = 2 ** 31 - 1;
const MAX_STRING_LENGTH = 2 ** 30 - 1;
const INSPECT_MAX_BYTES = 50;
const { fill: fillWithByte, copyWithin, subarray } = Uint8Array.prototype;

// A function, not a class: older code calls it without `new`.
function Buffer(value, encodingOrOffset, length) {
  return typeof value === "number" ? Buffer.alloc(value) : Buffer.from(value, encodingOrOffset, length);
}
Object.setPrototypeOf(Buffer, Uint8Array);
Object.setPrototypeOf(Buffer.prototype, Uint8Array.prototype);

const create = (...args) => Reflect.construct(Uint8Array, args, Buffer);
/** Turn a Uint8Array that nothing else holds into a Buffer. */
const adopt = (bytes) => Object.setPrototypeOf(bytes, Buffer.prototype);
const toInteger = (value) => Math.trunc(value) || 0;
const clamp = (value, max) => Math.min(Math.max(toInteger(value), 0), max);

function overArrayBuffer(memory, byteOffset, length) {
  const start = toInteger(byteOffset);
  if (start > memory.byteLength) throw outOfBounds("offset");
  if (length === undefined) return create(memory, start);
  const size = Math.max(toInteger(length), 0);
  if (start + size > memory.byteLength) throw outOfBounds("length");
  return create(memory, start, size);
}

function fromObject(value, encodingOrOffset, length) {
  if (isArrayBuffer(value)) return overArrayBuffer(value, encodingOrOffset, length);
  const inner = value.valueOf?.() ?? value;
  if (inner !== value && (typeof inner === "string" || typeof inner === "object")) {
    return Buffer.from(inner, encodingOrOffset, length);
  }
  if (ArrayBuffer.isView(value) || Array.isArray(value)) return create(value);
  if (value.length !== undefined) {
    const copy = create(typeof value.length === "number" ? clamp(value.length, Infinity) : 0);
    if (copy.length > 0) copy.set(value);
    return copy;
  }
  if (value.type === "Buffer" && Array.isArray(value.data)) return create(value.data);
  const primitive = value[Symbol.toPrimitive]?.("string");
  return typeof primitive === "string" ? Buffer.from(primitive, encodingOrOffset) : undefined;
}

function allocate(size) {
  expectType("size", "number", size);
  if (!(size >= 0 && size <= MAX_LENGTH)) throw outOfRange("size", `>= 0 && <= ${MAX_LENGTH}`, size);
  return create(size);
}

Object.assign(Buffer, {
  poolSize: 8192,
  allocUnsafe: allocate,
  allocUnsafeSlow: allocate,

  alloc(size, fill, encoding) {
    const buffer = allocate(size);
    return fill === undefined || size === 0 ? buffer : buffer.fill(fill, 0, buffer.length, encoding);
  },

  from(value, encodingOrOffset, length) {
    if (typeof value === "string") {
      const named = typeof encodingOrOffset === "string" && encodingOrOffset !== "";
      return adopt((named ? codecFor(encodingOrOffset) : utf8).encode(value));
    }
    const buffer = typeof value === "object" && value !== null && fromObject(value, encodingOrOffset, length);
    if (buffer) return buffer;
    const expected = ["string", "Buffer", "ArrayBuffer", "Array", "Array-like Object"];
    throw invalidArgType("value", expected, value);
  },

  of: (...items) => create(items),

  copyBytesFrom(view, offset = 0, length = MAX_LENGTH) {
    if (!view?.BYTES_PER_ELEMENT) throw invalidArgType("view", "TypedArray", view);
    checkInteger(offset, "offset", 0, Number.MAX_SAFE_INTEGER);
    checkInteger(length, "length", 0, Number.MAX_SAFE_INTEGER);
    return create(checkBinary(view.subarray(offset, offset + length), "view"));
  },

  concat(list, totalLength) {
    if (!Array.isArray(list)) throw invalidArgType("list", "Array", list);
    if (list.length === 0) return create(0);
    if (totalLength !== undefined) checkInteger(totalLength, "length", 0, MAX_LENGTH);
    const stray = list.findIndex((item) => !(item instanceof Uint8Array));
    if (stray >= 0) checkUint8Array(list[stray], `list[${stray}]`);
    return adopt(concat(list, totalLength));
  },

  byteLength(value, encoding) {
    if (typeof value !== "string") return checkData(value, "string").length;
    // As in Node, hex and base64 are taken to be well formed.
    const codec = findCodec(encoding) ?? utf8;
    if (codec.name === "hex") return value.length >>> 1;
    if (!codec.name.startsWith("base64")) return codec.encode(value).length;
    const padding = value.endsWith("==") ? 2 : Number(value.endsWith("="));
    return Math.floor(((value.length - padding) * 3) / 4);
  },

  compare: (a, b) => compare(checkUint8Array(a, "buf1"), checkUint8Array(b, "buf2")),
  isBuffer: (value) => value instanceof Buffer,
  isEncoding: (encoding) => typeof encoding === "string" && findCodec(encoding) !== undefined,
});

function search(buffer, value, byteOffset, encoding, backwards) {
  if (typeof byteOffset === "string") [byteOffset, encoding] = [undefined, byteOffset];
  let needle;
  if (typeof value === "number") needle = Uint8Array.of(value);
  else if (typeof value === "string") needle = codecFor(encoding).encode(value);
  else if (value instanceof Uint8Array) needle = value;
  else throw invalidArgType("value", ["number", "string", "Buffer", "Uint8Array"], value);

  let from = Math.trunc(byteOffset);
  if (Number.isNaN(from)) from = backwards ? buffer.length : 0;
  if (from < 0) from += buffer.length;
  if (needle.length === 0) return clamp(from, buffer.length);
  if (!backwards) from = Math.max(from, 0);
  if (typeof value === "number" || findCodec(encoding) !== utf16le)
    return find(buffer, needle, from, backwards);

  // UTF-16 matches whole code units only.
  let found = find(buffer, needle, from - (from & 1), backwards);
  while (found > 0 && found % 2 === 1) found = find(buffer, needle, found + (backwards ? -1 : 1), backwards);
  return found;
}

function swap(buffer, width) {
  if (buffer.length % width !== 0) {
    const message = `Buffer size must be a multiple of ${width * 8}-bits`;
    throw nodeError(RangeError, "ERR_INVALID_BUFFER_SIZE", message);
  }
  buffer.set(host.native("binary.swap", buffer, width));
  return buffer;
}

function fillPattern(value, encoding) {
  if (typeof value !== "string" && !ArrayBuffer.isView(value)) return Uint8Array.of(value);
  const pattern = checkData(value, "value", encoding);
  if (pattern.length > 0) return pattern;
  if (value === "") return Uint8Array.of(0);
  throw invalidArgValue("value", value);
}

function copyIndex(value, name, max = Infinity) {
  const index = Math.floor(value) || 0;
  if (index >= 0 && index <= max) return index;
  throw outOfRange(name, max === Infinity ? ">= 0" : `>= 0 && <= ${max}`, index);
}

function compareRange(bytes, name, start = 0, end = bytes.length) {
  checkInteger(start, `${name}Start`, 0, MAX_LENGTH);
  checkInteger(end, `${name}End`, 0, bytes.length);
  return window(bytes, Math.min(start, end), end);
}

const methods = {
  toString(encoding, start, end) {
    if (start === undefined && end === undefined) return codecFor(encoding).decode(this);
    const first = clamp(start, this.length);
    const last = end === undefined ? this.length : clamp(end, this.length);
    return first < last ? codecFor(encoding).decode(window(this, first, last)) : "";
  },

  toJSON() {
    require("bounded-json").expectValues(this.length);
    return { type: "Buffer", data: Array.from(this) };
  },

  write(string, offset, length, encoding) {
    // As in Node, without an offset the arguments after it do not count.
    if (offset === undefined) [offset, length, encoding] = [0];
    else if (typeof offset === "string" && length === undefined) [offset, encoding] = [0, offset];
    else if (typeof length === "string") [length, encoding] = [undefined, length];
    const start = checkInteger(offset, "offset", 0, this.length);
    const wanted = length === undefined ? this.length : checkInteger(length, "length", 0, this.length);
    const room = Math.min(wanted, this.length - start);
    const codec = codecFor(encoding || undefined);
    expectType("string", "string", string);
    const bytes = codec.encode(string);
    const written = bytes.length <= room ? bytes.length : (codec.fit?.(bytes, room) ?? room);
    this.set(window(bytes, 0, written), start);
    return written;
  },

  fill(value, offset, end, encoding) {
    if (typeof value === "string") {
      if (offset === undefined || typeof offset === "string") [offset, encoding] = [undefined, offset];
      else if (typeof end === "string") [end, encoding] = [undefined, end];
    }
    if (offset === undefined) [offset, end] = [0];
    const first = checkInteger(offset, "offset", 0, MAX_LENGTH);
    const last = end === undefined ? this.length : checkInteger(end, "end", 0, this.length);
    if (first >= last) return this;
    const pattern = fillPattern(value, encoding);
    if (pattern.length === 1) return fillWithByte.call(this, pattern[0], first, last);
    const range = window(this, first, last);
    range.set(window(pattern, 0, Math.min(pattern.length, range.length)));
    for (let done = pattern.length; done < range.length; done *= 2) copyWithin.call(range, done, 0, done);
    return this;
  },

  copy(target, targetStart, sourceStart, sourceEnd = this.length) {
    checkUint8Array(target, "target");
    const at = copyIndex(targetStart, "targetStart");
    const first = copyIndex(sourceStart, "sourceStart", this.length);
    const count = Math.min(
      Math.min(copyIndex(sourceEnd, "sourceEnd"), this.length) - first,
      target.length - at,
    );
    if (count <= 0) return 0;
    target.set(window(this, first, first + count), at);
    return count;
  },

  equals(other) {
    return checkUint8Array(other, "otherBuffer").length === this.length && compare(this, other) === 0;
  },

  compare(target, targetStart, targetEnd, sourceStart, sourceEnd) {
    const theirs = compareRange(checkUint8Array(target, "target"), "target", targetStart, targetEnd);
    return compare(compareRange(this, "source", sourceStart, sourceEnd), theirs);
  },

  indexOf(value, byteOffset, encoding) {
    return search(this, value, byteOffset, encoding, false);
  },

  lastIndexOf(value, byteOffset, encoding) {
    return search(this, value, byteOffset, encoding, true);
  },

  includes(value, byteOffset, encoding) {
    return search(this, value, byteOffset, encoding, false) >= 0;
  },

  /** Shares memory, unlike Uint8Array's. */
  slice(start, end) {
    return subarray.call(this, start, end);
  },

  swap16() {
    return swap(this, 2);
  },

  swap32() {
    return swap(this, 4);
  },

  swap64() {
    return swap(this, 8);
  },

  [Symbol.for("nodejs.util.inspect.custom")]() {
    const shown = Math.min(this.length, module.exports.INSPECT_MAX_BYTES);
    const pairs =
      codecFor("hex")
        .decode(window(this, 0, shown))
        .match(/../g) ?? [];
    const hidden = this.length - shown;
    if (hidden > 0) pairs.push(`... ${hidden} more byte${hidden === 1 ? "" : "s"}`);
    return `<Buffer ${pairs.join(" ")}>`;
  },
};

Object.assign(Buffer.prototype, require("buffer/numbers"), methods, { toLocaleString: methods.toString });

module.exports = {
  Buffer,
  INSPECT_MAX_BYTES,
  kMaxLength: MAX_LENGTH,
  kStringMaxLength: MAX_STRING_LENGTH,
  constants: { MAX_LENGTH, MAX_STRING_LENGTH },
  atob: globalThis.atob,
  btoa: globalThis.btoa,
  isAscii: (input) => host.native("text.isAscii", checkBinary(input, "input")),
  isUtf8: (input) => host.native("text.isUtf8", checkBinary(input, "input")),
  get Blob() {
    return require("buffer/blob").Blob;
  },
  get File() {
    return require("buffer/blob").File;
  },
};
unsupportedMembers(module.exports, "buffer", ["transcode", "resolveObjectURL", "SlowBuffer"]);
