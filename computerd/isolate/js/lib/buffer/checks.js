// Checks of arguments that hold bytes, with Node's error codes.

const { viewOf } = require("buffer/bytes");
const { codecFor } = require("buffer/codecs");
const { nodeError, invalidArgType } = require("errors");

function checkUint8Array(value, name) {
  if (value instanceof Uint8Array) return value;
  throw invalidArgType(name, ["Buffer", "Uint8Array"], value);
}

const BINARY = ["ArrayBuffer", "Buffer", "TypedArray", "DataView"];

/** The bytes of any view or ArrayBuffer, not copied. */
function checkBinary(value, name, expected = BINARY) {
  const bytes = viewOf(value);
  if (bytes === undefined) throw invalidArgType(name, expected, value);
  return bytes;
}

/** As `checkBinary`, but a string is encoded. */
function checkData(value, name, encoding) {
  if (typeof value === "string") return codecFor(encoding || undefined).encode(value);
  return checkBinary(value, name, ["string", ...BINARY]);
}

function outOfBounds(name) {
  const message = name
    ? `"${name}" is outside of buffer bounds`
    : "Attempt to access memory outside buffer bounds";
  return nodeError(RangeError, "ERR_BUFFER_OUT_OF_BOUNDS", message);
}

module.exports = { checkUint8Array, checkBinary, checkData, outOfBounds };
