// zlib's streams: a Transform around a coder.
// They are not classes, because Node's may be called without `new`, or on the `this` of a subclass.

const { Buffer } = require("buffer");
const { checkInteger } = require("checks");
const { Transform, finished } = require("stream");
const { CODECS, option, readAll } = require("zlib/codecs");
const { constants } = require("zlib/constants");
const { Handle } = require("zlib/handle");

// Node's is 16 KiB. Each chunk costs more here, so they are larger unless the caller says.
const DEFAULT_CHUNK_BYTES = 65536;
const RESUME = Symbol("resume");

// A flush waits its turn among the writes, as an empty chunk that is known by its identity.
const MARKERS = new Map(["none", "sync", "full", "finish"].map((flush) => [flush, Buffer.alloc(0)]));
const FLUSH_OF_MARKER = new Map(MARKERS.entries().map(([flush, marker]) => [marker, flush]));

function initialize(stream, codec, options) {
  // Among zlib's options, `flush` is a number and not Transform's function.
  const overruled = { flush: undefined, encoding: undefined, objectMode: false, writableObjectMode: false };
  Transform.call(stream, { ...options, ...overruled });
  stream.bytesWritten = 0;
  stream._handle = new Handle(codec, options);
  stream._chunkSize = option(options, "chunkSize", 64, Number.MAX_SAFE_INTEGER, DEFAULT_CHUNK_BYTES);
  stream._outOffset = 0;
  stream[RESUME] = null;
  return stream;
}

/** Returns whether the reader wants more. */
function pushInChunks(stream, output) {
  let wantsMore = true;
  for (let at = 0; at < output.length; at += stream._chunkSize) {
    wantsMore = stream.push(Buffer.from(output.buffer, at, Math.min(stream._chunkSize, output.length - at)));
  }
  return wantsMore;
}

// A little input may hold a great deal of output, so this stops whenever the reader has enough.
function drain(stream, flush, done) {
  const { coder } = stream._handle;
  while (!stream.destroyed) {
    let output;
    try {
      output = coder.read(flush);
    } catch (error) {
      done(error);
      return;
    }
    if (output === null) break;
    if (!pushInChunks(stream, output)) {
      stream[RESUME] = () => drain(stream, flush, done);
      return;
    }
  }
  // What follows the compressed data is not counted, and ends the output.
  if (coder.ended && coder.input.length > 0) {
    stream.bytesWritten -= coder.input.length;
    coder.input.drop(coder.input.length);
    stream.push(null);
  }
  done();
}

function flushThen(stream, flush, callback) {
  if (!stream.writableEnded) stream.write(MARKERS.get(flush), callback);
  else if (callback && stream.writableFinished) queueMicrotask(callback);
  else if (callback) stream.once("end", callback);
}

const methods = {
  __proto__: Transform.prototype,

  _transform(chunk, encoding, done) {
    const { coder, eachFlush } = this._handle;
    if (!coder.ended) this.bytesWritten += chunk.length;
    coder.write(chunk);
    drain(this, FLUSH_OF_MARKER.get(chunk) ?? eachFlush, done);
  },

  _flush(done) {
    drain(this, this._handle.lastFlush, done);
  },

  _read(size) {
    const resume = this[RESUME];
    this[RESUME] = null;
    resume?.();
    // If that pushed nothing, no other `_read` would come to release the next write.
    if (this[RESUME] === null) super._read(size);
  },

  // tar converts each chunk with this.
  _processChunk(chunk, kind) {
    this._handle.coder.write(chunk);
    return Buffer.from(readAll(this._handle.coder, this._handle.flushNamed(kind), Infinity).buffer);
  },

  // pngjs gives this to the handle's `writeSync`.
  get _outBuffer() {
    return Buffer.alloc(this._chunkSize);
  },

  flush(kind, callback) {
    if (typeof kind === "function") [kind, callback] = [undefined, kind];
    flushThen(this, kind === undefined ? "full" : this._handle.flushNamed(kind), callback);
  },

  params(level, strategy, callback) {
    checkInteger(level, "level", constants.Z_MIN_LEVEL, constants.Z_MAX_LEVEL);
    checkInteger(strategy, "strategy", constants.Z_DEFAULT_STRATEGY, constants.Z_FIXED);
    flushThen(this, "sync", () => {
      this._handle.coder.retune?.({ level, strategy });
      callback?.();
    });
  },

  reset() {
    this._handle.reset();
  },

  close(callback) {
    if (callback) finished(this, callback);
    this.destroy();
  },
};

for (const [name, codec] of Object.entries(CODECS)) {
  const Class = function (options) {
    return this instanceof Class ? initialize(this, codec, options ?? {}) : new Class(options);
  };
  Object.defineProperty(Class, "name", { value: name });
  Object.setPrototypeOf(Class, Transform);
  Object.setPrototypeOf(Class.prototype, methods);
  exports[name] = Class;
}
