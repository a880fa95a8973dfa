// node:string_decoder: Buffer's `toString` for bytes that arrive in pieces.

const { window, concat } = require("buffer/bytes");
const { checkBinary } = require("buffer/checks");
const { codecFor } = require("buffer/codecs");

const NO_BYTES = new Uint8Array(0);
const pending = new WeakMap();

function unfinishedUtf8(bytes) {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    const leadingOnes = Math.clz32(~(bytes[bytes.length - count] << 24));
    if (leadingOnes !== 1) return leadingOnes > count && leadingOnes <= 4 ? count : 0;
  }
  return 0;
}

function unfinishedUtf16(bytes) {
  const odd = bytes.length % 2;
  const endsInLeadSurrogate = (bytes[bytes.length - odd - 1] & 0xfc) === 0xd8;
  return endsInLeadSurrogate ? odd + 2 : odd;
}

const unfinishedBase64 = (bytes) => bytes.length % 3;

// How many of the last bytes must wait for more.
const UNFINISHED = {
  utf8: unfinishedUtf8,
  utf16le: unfinishedUtf16,
  base64: unfinishedBase64,
  base64url: unfinishedBase64,
};

// A function, not a class: packages inherit from it with `StringDecoder.call(this)`.
function StringDecoder(encoding) {
  this.encoding = codecFor(encoding || undefined).name;
}

Object.assign(StringDecoder.prototype, {
  write(chunk) {
    if (typeof chunk === "string") return chunk;
    const [earlier, given] = [pending.get(this), checkBinary(chunk, "buf")];
    const bytes = earlier ? concat([earlier, given]) : given;
    const end = bytes.length - (UNFINISHED[this.encoding]?.(bytes) ?? 0);
    pending.set(this, end < bytes.length ? new Uint8Array(window(bytes, end, bytes.length)) : undefined);
    return codecFor(this.encoding).decode(window(bytes, 0, end));
  },

  end(chunk) {
    const text = chunk === undefined ? "" : this.write(chunk);
    const rest = pending.get(this) ?? NO_BYTES;
    pending.delete(this);
    return text + codecFor(this.encoding).decode(rest);
  },
});

module.exports = { StringDecoder };
