// Node's string encodings. Each has `encode(text)` to a fresh Uint8Array and `decode(bytes)`.

const { toBase64, toHex } = Uint8Array.prototype;

// A trip to Python costs as much as converting this many characters here. So short text stays in the engine: its
// base64 functions convert between bytes and a string of bytes, and its URI functions between that and UTF-8.
const SHORT = 128;

const fromByteString = (text) => Uint8Array.fromBase64(btoa(text));
const toByteString = (bytes) => atob(toBase64.call(bytes));

const utf8 = {
  name: "utf8",
  encode(text) {
    if (text.length > SHORT) return host.native("text.encodeUtf8", text);
    return fromByteString(unescape(encodeURIComponent(text.toWellFormed())));
  },
  decode(bytes) {
    try {
      if (bytes.length <= SHORT) return decodeURIComponent(escape(toByteString(bytes)));
    } catch {
      // Malformed: Python places the replacement characters.
    }
    return host.native("text.decodeUtf8", bytes);
  },
  /** The longest start of `bytes`, at most `room` long, that cuts no character. */
  fit(bytes, room) {
    while (room > 0 && (bytes[room] & 0xc0) === 0x80) room--;
    return room;
  },
};

const utf16le = {
  name: "utf16le",
  encode: (text) => host.native("text.encodeUtf16", text),
  decode: (bytes) => host.native("text.decodeUtf16", bytes),
  fit: (bytes, room) => room - (room % 2),
};

const latin1 = {
  name: "latin1",
  encode: (text) =>
    text.length <= SHORT && !/[^\0-\xff]/.test(text) ? fromByteString(text) : host.native("text.encodeLatin1", text),
  decode: (bytes) => (bytes.length <= SHORT ? toByteString(bytes) : host.native("text.decodeLatin1", bytes)),
};

const ascii = {
  name: "ascii",
  encode: latin1.encode,
  decode: (bytes) => host.native("text.decodeAscii", bytes),
};

/** Node reads only the low byte of each character of hex and base64. */
const lowBytes = (text) => latin1.decode(latin1.encode(text));

const hex = {
  name: "hex",
  encode(text) {
    try {
      return Uint8Array.fromHex(text);
    } catch {
      // Stop at the first pair that is not hex.
      const narrow = lowBytes(text);
      const end = `${narrow} `.search(/[^0-9a-fA-F]/);
      return Uint8Array.fromHex(narrow.slice(0, end - (end % 2)));
    }
  },
  decode: (bytes) => toHex.call(bytes),
};

// Node reads either alphabet under either name.
function fromBase64(text, alphabets) {
  for (const alphabet of alphabets) {
    try {
      return Uint8Array.fromBase64(text, { alphabet });
    } catch {
      // It has a character from outside this alphabet.
    }
  }
  // Mix the alphabets, skip other characters, and stop at padding.
  const digits = lowBytes(text)
    .split("=", 1)[0]
    .replaceAll("-", "+")
    .replaceAll("_", "/")
    .replace(/[^A-Za-z0-9+/]+/g, "");
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

const base64 = {
  name: "base64",
  encode: (text) => fromBase64(text, ["base64", "base64url"]),
  decode: (bytes) => toBase64.call(bytes),
};

const base64url = {
  name: "base64url",
  encode: (text) => fromBase64(text, ["base64url", "base64"]),
  decode: (bytes) => toBase64.call(bytes, { alphabet: "base64url", omitPadding: true }),
};

const CODECS = {
  __proto__: null,
  utf8,
  "utf-8": utf8,
  utf16le,
  "utf-16le": utf16le,
  ucs2: utf16le,
  "ucs-2": utf16le,
  latin1,
  binary: latin1,
  ascii,
  hex,
  base64,
  base64url,
};

/** The codec of that name in any letter case, or undefined. */
function findCodec(encoding) {
  return CODECS[encoding] ?? CODECS[`${encoding}`.toLowerCase()];
}

/** As `findCodec`, but no name means UTF-8 and an unknown one throws. */
function codecFor(encoding) {
  if (encoding === undefined) return utf8;
  const codec = findCodec(encoding);
  if (codec) return codec;
  throw require("errors").nodeError(TypeError, "ERR_UNKNOWN_ENCODING", `Unknown encoding: ${encoding}`);
}

module.exports = { utf8, utf16le, findCodec, codecFor };
