// Buffer's readInt32LE, writeDoubleBE and the like, made from one table.

const { outOfBounds } = require("buffer/checks");
const { checkInteger } = require("checks");

// A number passes through here, as a DataView for each call would cost more than the copy.
const scratch = new Uint8Array(8);
const view = new DataView(scratch.buffer);

function checkOffset(bytes, offset, width) {
  if (typeof offset === "number" && bytes[offset] !== undefined && offset + width <= bytes.length) return;
  if (Number.isInteger(offset) && bytes.length < width) throw outOfBounds();
  checkInteger(offset, "offset", 0, bytes.length - width);
}

function checkValue(value, min, max) {
  if (value < min || value > max)
    throw require("errors").outOfRange("value", `>= ${min} and <= ${max}`, value);
  return value;
}

/** Integers of one to six bytes. */
function integer(signed, littleEndian) {
  return {
    read(bytes, offset, width) {
      checkOffset(bytes, offset, width);
      const step = littleEndian ? -1 : 1;
      let at = littleEndian ? offset + width - 1 : offset;
      let value = signed ? (bytes[at] << 24) >> 24 : bytes[at];
      while (--width > 0) value = value * 256 + bytes[(at += step)];
      return value;
    },
    write(bytes, value, offset, width) {
      const span = 256 ** width;
      let rest = Math.trunc(
        signed ? checkValue(+value, -span / 2, span / 2 - 1) : checkValue(+value, 0, span - 1),
      );
      checkOffset(bytes, offset, width);
      for (let i = 0; i < width; i++) {
        bytes[offset + (littleEndian ? i : width - 1 - i)] = rest;
        rest = Math.floor(rest / 256);
      }
      return offset + width;
    },
  };
}

/** Floats and BigInts, by DataView's name for them. */
function viewed(type, littleEndian, convert) {
  const get = view[`get${type}`];
  const set = view[`set${type}`];
  return {
    read(bytes, offset, width) {
      checkOffset(bytes, offset, width);
      for (let i = 0; i < width; i++) scratch[i] = bytes[offset + i];
      return get.call(view, 0, littleEndian);
    },
    write(bytes, value, offset, width) {
      set.call(view, 0, convert(value), littleEndian);
      checkOffset(bytes, offset, width);
      for (let i = 0; i < width; i++) bytes[offset + i] = scratch[i];
      return offset + width;
    },
  };
}

const methods = {};

function define(name, reader, writer) {
  for (const spelling of [name, name.replace("UInt", "Uint")]) {
    methods[`read${spelling}`] = reader;
    methods[`write${spelling}`] = writer;
  }
}

function defineFixed(name, width, { read, write }) {
  define(
    name,
    function (offset = 0) {
      return read(this, offset, width);
    },
    function (value, offset = 0) {
      return write(this, value, offset, width);
    },
  );
}

function defineVariable(name, { read, write }) {
  define(
    name,
    function (offset, byteLength) {
      return read(this, offset, checkInteger(byteLength, "byteLength", 1, 6));
    },
    function (value, offset, byteLength) {
      return write(this, value, offset, checkInteger(byteLength, "byteLength", 1, 6));
    },
  );
}

const toInt64 = (value) => checkValue(value, -(2n ** 63n), 2n ** 63n - 1n);
const toUint64 = (value) => checkValue(value, 0n, 2n ** 64n - 1n);

defineFixed("Int8", 1, integer(true, false));
defineFixed("UInt8", 1, integer(false, false));
for (const order of ["LE", "BE"]) {
  const littleEndian = order === "LE";
  for (const name of ["Int", "UInt"]) {
    const access = integer(name === "Int", littleEndian);
    defineVariable(`${name}${order}`, access);
    defineFixed(`${name}16${order}`, 2, access);
    defineFixed(`${name}32${order}`, 4, access);
  }
  defineFixed(`Float${order}`, 4, viewed("Float32", littleEndian, Number));
  defineFixed(`Double${order}`, 8, viewed("Float64", littleEndian, Number));
  defineFixed(`BigInt64${order}`, 8, viewed("BigInt64", littleEndian, toInt64));
  defineFixed(`BigUInt64${order}`, 8, viewed("BigUint64", littleEndian, toUint64));
}

module.exports = methods;
