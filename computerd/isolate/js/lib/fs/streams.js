// The workings of ReadStream and WriteStream. They go through `fs`'s callbacks, which an option can replace.

const { Buffer } = require("buffer");
const errors = require("errors");
const { toInteger, toOptions, toPath } = require("fs/arguments");
const { ReadStream, WriteStream } = require("fs/stream-classes");
const { Readable, Writable, finished } = require("stream");

const READ_BYTES = 64 * 1024;
const FILE = Symbol("file"); // { fs, handle, flush, isBusy, afterBusy }

const toOffset = (value, name) => (value === undefined ? value : toInteger(value, name, 0, Number.MAX_SAFE_INTEGER));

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

// A subclass's own `open` tells how it went by an event.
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
  });
}

function closeFile(stream, error, callback) {
  const { fd, [FILE]: file } = stream;
  const done = (failure) => callback(failure ?? error);
  const close = () => (file.handle ? file.handle.close().then(() => done(), done) : file.fs.close(fd, done));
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
      return this.emit("ready");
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

const READING = {
  _read(size) {
    const length = Math.min(size, this.end - (this.pos ?? this.bytesRead) + 1);
    if (length <= 0) return this.push(null);
    const buffer = Buffer.allocUnsafe(length);
    return transfer(this, "read", [buffer, 0, length, this.pos], (error, count) => {
      if (this.destroyed) return undefined;
      if (error) return this.autoClose ? this.destroy(error) : this.emit("error", error);
      if (count === 0) return this.push(null);
      if (this.pos !== undefined) this.pos += count;
      this.bytesRead += count;
      return this.push(count < length ? Buffer.from(buffer.subarray(0, count)) : buffer);
    });
  },

  close(callback) {
    if (typeof callback === "function") finished(this, callback);
    this.destroy();
  },
};

const WRITING = {
  _write(bytes, encoding, callback) {
    transfer(this, "write", [bytes, 0, bytes.length, this.pos], (error, count) => {
      if (error) return callback(error);
      if (this.pos !== undefined) this.pos += count;
      this.bytesWritten += count;
      return count < bytes.length ? WRITING._write.call(this, bytes.subarray(count), encoding, callback) : callback();
    });
  },

  _writev(pieces, callback) {
    WRITING._write.call(this, Buffer.concat(pieces.map((piece) => piece.chunk)), "buffer", callback);
  },

  close(callback) {
    if (callback && this.closed) return require("process").nextTick(callback);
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
    if (stream.start > stream.end) throw errors.outOfRange("start", `<= "end" (here: ${stream.end})`, stream.start);
    stream.bytesRead = 0;
    Readable.call(stream, { ...options, highWaterMark: options.highWaterMark ?? READ_BYTES });
    return stream;
  },

  initializeWriter(stream, path, given) {
    const options = attach(stream, path, toOptions(given), "w");
    stream.bytesWritten = 0;
    Writable.call(stream, { ...options, decodeStrings: true });
    if (options.encoding) stream.setDefaultEncoding(options.encoding);
    return stream;
  },
};
