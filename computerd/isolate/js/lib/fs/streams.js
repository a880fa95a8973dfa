// The workings of ReadStream and WriteStream. They go through `fs`'s callbacks, which an option can replace.

const { Buffer } = require("buffer");
const { checkInteger } = require("checks");
const errors = require("errors");
const { toOptions, toPath } = require("fs/arguments");
const { ReadStream, WriteStream } = require("fs/stream-classes");
const { Readable, Writable, finished } = require("stream");
const { nextTick, runTicks } = require("stream/ticks");

const READ_BYTES = 64 * 1024;
// A call costs far more than a system call, so a stream that has moved this much moves more at a time.
const LONG_BYTES = 4 << 20;
const LONG_READ_BYTES = 1 << 20;
const LONG_WRITE_BYTES = 256 * 1024;
const SHORT_TEXT = 1024; // characters
const FILE = Symbol("file"); // { fs, handle, flush, mayGrow, readAhead, isBusy, afterBusy }

const toOffset = (value, name) =>
  value === undefined ? value : checkInteger(value, name, 0, Number.MAX_SAFE_INTEGER);

function attach(stream, path, options, flags) {
  const file = { fs: options.fs ?? require("fs"), flush: options.flush };
  Object.defineProperty(stream, FILE, { value: file });
  const { fd = null } = options;
  if (fd === null) {
    const checked = toPath(path);
    stream.fd = null;
    stream.path = path instanceof Uint8Array ? path : checked;
    stream.flags = options.flags ?? flags;
    stream.mode = options.mode ?? 0o666;
  } else if (typeof fd === "number") {
    stream.fd = fd;
  } else if (fd instanceof require("fs/file-handle").FileHandle) {
    file.handle = fd;
    stream.fd = fd.fd;
    fd.once("close", () => stream.fd === null || stream.close());
  } else {
    throw errors.invalidArgType("options.fd", "of type number or an instance of FileHandle", fd);
  }
  stream.pos = stream.start = toOffset(options.start, "start");
  return { ...options, autoDestroy: options.autoClose ?? true };
}

// A subclass may replace `open`, as graceful-fs does. It then reports by an "open" or "error" event.
function awaitOwnOpen(stream, callback) {
  stream.emit = function (name, ...args) {
    if (name === "open" || name === "error") {
      delete stream.emit;
      callback(name === "error" ? args[0] : undefined);
    }
    return name === "error" || Object.getPrototypeOf(stream).emit.call(stream, name, ...args);
  };
  stream.open();
}

// One read or write. A stream that is destroyed meanwhile closes its file only afterwards.
function transfer(stream, name, args, callback) {
  const file = stream[FILE];
  file.isBusy = true;
  file.fs[name](stream.fd, ...args, (error, count) => {
    file.isBusy = false;
    callback(error, count);
    file.afterBusy?.();
    runTicks();
  });
}

function closeFile(stream, error, callback) {
  const { fd, [FILE]: file } = stream;
  const done = (failure) => callback(failure ?? error);
  const close = (syncFailure) => {
    const closed = (failure) => done(syncFailure ?? failure);
    if (file.handle) file.handle.close().then(() => closed(), closed);
    else file.fs.close(fd, closed);
  };
  stream.fd = null;
  if (fd === null) done();
  else if (file.flush && !file.handle) file.fs.fsync(fd, close);
  else close();
}

const SHARED = {
  open() {},

  _construct(callback) {
    if (typeof this.fd === "number") return callback();
    if (this.open !== SHARED.open) return awaitOwnOpen(this, callback);
    return this[FILE].fs.open(this.path, this.flags, this.mode, (error, fd) => {
      if (error) return callback(error);
      this.fd = fd;
      callback();
      this.emit("open", fd);
      this.emit("ready");
      return runTicks();
    });
  },

  _destroy(error, callback) {
    const close = () => closeFile(this, error, callback);
    if (this[FILE].isBusy) this[FILE].afterBusy = close;
    else close();
  },

  get pending() {
    return this.fd === null;
  },

  get autoClose() {
    return (this._readableState ?? this._writableState).autoDestroy;
  },

  set autoClose(value) {
    (this._readableState ?? this._writableState).autoDestroy = value;
  },
};

// Each piece has memory of its own, so that keeping one does not keep the rest.
function pushPiece(stream, bytes, size) {
  if (stream.destroyed) return;
  const count = Math.min(bytes.length, size);
  stream[FILE].readAhead = count < bytes.length ? bytes.subarray(count) : undefined;
  if (stream.pos !== undefined) stream.pos += count;
  stream.bytesRead += count;
  stream.push(count === bytes.buffer.byteLength ? bytes : Buffer.from(bytes.subarray(0, count)));
}

const READING = {
  _read(size) {
    const file = this[FILE];
    if (file.readAhead) return nextTick(pushPiece, this, file.readAhead, size);
    const wanted = file.mayGrow && this.bytesRead >= LONG_BYTES ? Math.max(size, LONG_READ_BYTES) : size;
    const length = Math.min(wanted, this.end - (this.pos ?? this.bytesRead) + 1);
    if (length <= 0) return this.push(null);
    const buffer = Buffer.allocUnsafe(length);
    return transfer(this, "read", [buffer, 0, length, this.pos], (error, count) => {
      if (this.destroyed) return undefined;
      if (error) return this.autoClose ? this.destroy(error) : this.emit("error", error);
      return count === 0 ? this.push(null) : pushPiece(this, buffer.subarray(0, count), size);
    });
  },

  close(callback) {
    if (typeof callback === "function") finished(this, callback);
    this.destroy();
  },
};

const toBuffer = (chunk, encoding) => (typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);

const isShortAscii = (chunk) => typeof chunk === "string" && chunk.length <= SHORT_TEXT && !/[^\0-\x7f]/.test(chunk);

const WRITING = {
  // Encoding many short strings one by one is slow, so `_writev` joins them first. Only ASCII may wait as text,
  // because the stream counts each waiting character as one byte.
  write(chunk, encoding, callback) {
    const state = this._writableState;
    const isUtf8 = typeof encoding !== "string" && state.defaultEncoding === "utf8";
    state.decodeStrings = !(isUtf8 && this._write === WRITING._write && isShortAscii(chunk));
    try {
      return Writable.prototype.write.call(this, chunk, encoding, callback);
    } finally {
      state.decodeStrings = true;
    }
  },

  _write(chunk, encoding, callback) {
    const bytes = toBuffer(chunk, encoding);
    if (this[FILE].mayGrow && this.bytesWritten >= LONG_BYTES)
      this._writableState.highWaterMark = LONG_WRITE_BYTES;
    transfer(this, "write", [bytes, 0, bytes.length, this.pos], (error, count) => {
      if (error) return callback(error);
      if (this.pos !== undefined) this.pos += count;
      this.bytesWritten += count;
      return count < bytes.length
        ? WRITING._write.call(this, bytes.subarray(count), encoding, callback)
        : callback();
    });
  },

  _writev(pieces, callback) {
    const chunks = pieces.map((piece) => piece.chunk);
    const isText = chunks.every((chunk) => typeof chunk === "string");
    const whole = isText ? chunks.join("") : Buffer.concat(chunks.map((chunk) => toBuffer(chunk, "utf8")));
    WRITING._write.call(this, whole, "utf8", callback);
  },

  close(callback) {
    if (callback && this.closed) return nextTick(callback);
    if (callback) this.on("close", callback);
    if (!this.autoClose) this.on("finish", this.destroy);
    return void this.end();
  },

  destroySoon: Writable.prototype.end,
};

for (const [Class, Base, members] of [
  [ReadStream, Readable, READING],
  [WriteStream, Writable, WRITING],
]) {
  Object.setPrototypeOf(Class, Base);
  Object.setPrototypeOf(Class.prototype, Base.prototype);
  const { getOwnPropertyDescriptors: all } = Object;
  // What a package has already put there stays.
  Object.defineProperties(Class.prototype, { ...all(SHARED), ...all(members), ...all(Class.prototype) });
}

module.exports = {
  initializeReader(stream, path, given) {
    const options = attach(stream, path, toOptions(given), "r");
    stream.end = options.end === Infinity ? Infinity : (toOffset(options.end, "end") ?? Infinity);
    if (stream.start > stream.end)
      throw errors.outOfRange("start", `<= "end" (here: ${stream.end})`, stream.start);
    stream.bytesRead = 0;
    stream[FILE].mayGrow = stream.fd === null; // reading ahead would move a descriptor that the caller shares
    Readable.call(stream, { ...options, highWaterMark: options.highWaterMark ?? READ_BYTES });
    return stream;
  },

  initializeWriter(stream, path, given) {
    const options = attach(stream, path, toOptions(given), "w");
    stream.bytesWritten = 0;
    stream[FILE].mayGrow = options.highWaterMark === undefined;
    Writable.call(stream, { ...options, decodeStrings: true });
    if (options.encoding) stream.setDefaultEncoding(options.encoding);
    return stream;
  },
};
