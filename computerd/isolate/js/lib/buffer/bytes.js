// Plain Uint8Array helpers, shared by every library that takes bytes.

const { indexOf, lastIndexOf, toHex } = Uint8Array.prototype;
// Up to this many bytes, comparing here beats a trip to Python.
const SHORT = 128;
const FIRST_WINDOW = 1024;

function isArrayBuffer(value) {
  return value instanceof ArrayBuffer || value instanceof SharedArrayBuffer;
}

/** A Uint8Array over the memory of any view or ArrayBuffer; undefined for anything else. */
function viewOf(value) {
  if (value instanceof Uint8Array) return value;
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return isArrayBuffer(value) ? new Uint8Array(value) : undefined;
}

/** A Buffer over the same memory. */
const asBuffer = (bytes) => require("buffer").Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** `bytes[start:end]` without a copy, and without the constructor of a subclass. */
function window(bytes, start, end) {
  if (start === 0 && end === bytes.length) return bytes;
  return new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start);
}

/** The chunks end to end in a new array, cut or padded with zeros to `length`. */
function concat(chunks, length = chunks.reduce((sum, chunk) => sum + chunk.length, 0)) {
  const joined = new Uint8Array(length);
  let offset = 0;
  for (const chunk of chunks) {
    const taken = Math.min(chunk.length, length - offset);
    joined.set(window(chunk, 0, taken), offset);
    offset += taken;
  }
  return joined;
}

const hexOfStart = (bytes) => toHex.call(bytes.length > SHORT ? window(bytes, 0, SHORT) : bytes);

/** -1, 0 or 1. The starts are compared as hex, which sorts as its bytes do and needs no loop here. */
function compare(left, right) {
  const first = hexOfStart(left);
  const second = hexOfStart(right);
  if (first !== second) return first < second ? -1 : 1;
  return left.length < SHORT ? 0 : host.native("binary.compare", left, right);
}

/**
 * The nearest start of a non-empty `needle` at or after `from` (before, if `backwards`), or -1.
 * Windows double, so a search costs the distance to its match and not the size of the haystack.
 */
function find(haystack, needle, from, backwards) {
  if (needle.length === 1)
    return from < 0 ? -1 : (backwards ? lastIndexOf : indexOf).call(haystack, needle[0], from);
  const lastStart = haystack.length - needle.length;
  let next = backwards ? Math.min(from, lastStart) : from;
  for (let size = FIRST_WINDOW + needle.length; next >= 0 && next <= lastStart; size *= 2) {
    const first = backwards ? Math.max(next - size, 0) : next;
    const last = backwards ? next : Math.min(next + size, lastStart);
    const found = host.native("binary.find", window(haystack, first, last + needle.length), needle, backwards);
    if (found >= 0) return first + found;
    next = backwards ? first - 1 : last + 1;
  }
  return -1;
}

module.exports = { isArrayBuffer, viewOf, asBuffer, window, concat, compare, find };
