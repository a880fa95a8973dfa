// Node's string encodings. Each has `encode(text)` to a fresh Uint8Array and `decode(bytes)`.

const { SHORT } = require("buffer/bytes");

const NOT_ASCII = /[^\0-\x7f]/;

// Short text stays in the engine, whose URI functions convert between UTF-8 and a string of bytes.
const utf8 = {
  name: "utf8",
  encode(text) {
    if (text.length > SHORT) return host.native("text.encodeUtf8", text);
    const units = NOT_ASCII.test(text) ? unescape(encodeURIComponent(text.toWellFormed())) : text;
    const { length } = units;
    const bytes = new Uint8Array(length);
    for (let i = 0; i < length; i++) bytes[i] = units.charCodeAt(i);
    return bytes;
  },
  decode(bytes) {
    if (bytes.length <= 4 * SHORT) {
      const units = String.fromCharCode.apply(null, bytes);
      try {
        return NOT_ASCII.test(units) ? decodeURIComponent(escape(units)) : units;
      } catch {
        // Malformed: Python places the replacement characters.
      }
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
  encode: (text) => host.native("text.encodeLatin1", text),
  decode: (bytes) => host.native("text.decodeLatin1", bytes),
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
  decode: (bytes) => Uint8Array.prototype.toHex.call(bytes),
};

function base64Codec(name, options) {
  return {
    name,
    encode(text) {
      try {
        return Uint8Array.fromBase64(text, options);
      } catch {
        // Take both alphabets, skip other characters, stop at padding.
        const digits = lowBytes(text)
          .split("=", 1)[0]
          .replaceAll("-", "+")
          .replaceAll("_", "/")
          .replace(/[^A-Za-z0-9+/]+/g, "");
        return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
      }
    },
    decode: (bytes) => Uint8Array.prototype.toBase64.call(bytes, options),
  };
}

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
  base64: base64Codec("base64", {}),
  base64url: base64Codec("base64url", { alphabet: "base64url", omitPadding: true }),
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
