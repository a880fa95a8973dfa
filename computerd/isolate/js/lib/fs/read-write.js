// read, write, readv and writev: their many ways of taking arguments.

const { concat, window } = require("buffer/bytes");
const { checkInteger } = require("checks");
const errors = require("errors");
const { toBytes } = require("fs/arguments");
const { toDescriptor } = require("fs/open-files");
const { readInto, writeAll } = require("fs/transfer");

const DEFAULT_READ_BYTES = 16384;
const { isView } = ArrayBuffer;

// The synchronous forms give only the count.
const outcome = (form, name, count, rest) =>
  form === "sync" ? count : { __proto__: null, [name]: count, ...rest };

function toReadPosition(position) {
  if (position === undefined || position === null) return null;
  const number = typeof position === "bigint" ? Number(position) : position;
  return checkInteger(number, "position", -1, Number.MAX_SAFE_INTEGER) < 0 ? null : number;
}

const toWritePosition = (position) => (Number.isSafeInteger(position) && position >= 0 ? position : null);

function partOf(buffer, offset, length) {
  const start = checkInteger(offset ?? 0, "offset", 0, buffer.byteLength);
  const room = buffer.byteLength - start;
  return window(toBytes(buffer), start, start + checkInteger(length ?? room, "length", 0, room));
}

// From `offset, length, position`, or an object with those.
const toRange = ([offset, length, position]) =>
  typeof offset === "object" && offset !== null ? offset : { offset, length, position };

function toViews(buffers) {
  if (Array.isArray(buffers) && buffers.every(isView)) return buffers.map((buffer) => toBytes(buffer));
  throw errors.invalidArgType("buffers", "ArrayBufferView[]", buffers);
}

module.exports = {
  *read(fd, first, ...rest) {
    toDescriptor(fd);
    const hasOnlyOptions = this !== "sync" && rest.length === 0 && !isView(first);
    if (hasOnlyOptions) errors.expectType("options", "object", first ?? {});
    const { offset, length, position } = hasOnlyOptions ? (first ?? {}) : toRange(rest);
    const buffer = hasOnlyOptions
      ? (first?.buffer ?? require("buffer").Buffer.alloc(DEFAULT_READ_BYTES))
      : first;
    if (!isView(buffer)) throw errors.invalidArgType("buffer", ["Buffer", "TypedArray", "DataView"], buffer);
    if (buffer.byteLength === 0 && length > 0) {
      throw errors.invalidArgValue("buffer", buffer, "is empty and cannot be written");
    }
    const target = partOf(buffer, offset, typeof length === "number" ? Math.trunc(length) : length);
    const count = target.length && (yield* readInto(this, fd, target, toReadPosition(position)));
    return outcome(this, "bytesRead", count, { buffer });
  },

  *readv(fd, buffers, position) {
    const views = toViews(buffers);
    const whole = new Uint8Array(views.reduce((sum, view) => sum + view.length, 0));
    const count = yield* readInto(this, fd, whole, toWritePosition(position));
    let done = 0;
    for (const view of views) view.set(window(whole, done, (done = Math.min(done + view.length, count))));
    return outcome(this, "bytesRead", count, { buffers });
  },

  *write(fd, buffer, ...rest) {
    toDescriptor(fd);
    const isText = typeof buffer === "string";
    if (!isText && !isView(buffer)) {
      throw errors.invalidArgType(
        "buffer",
        "of type string or an instance of Buffer, TypedArray, or DataView",
        buffer,
      );
    }
    const { offset, length, position } = isText ? { position: rest[0] } : toRange(rest);
    const bytes = isText ? toBytes(buffer, rest[1]) : partOf(buffer, offset, length);
    yield* writeAll(this, fd, bytes, toWritePosition(position));
    return outcome(this, "bytesWritten", bytes.length, { buffer });
  },

  *writev(fd, buffers, position) {
    const bytes = concat(toViews(buffers));
    yield* writeAll(this, fd, bytes, toWritePosition(position));
    return outcome(this, "bytesWritten", bytes.length, { buffers });
  },
};
