// zlib's stream classes: a Transform around a coder.

const { Buffer } = require("buffer");
const { checkInteger } = require("buffer/checks");
const { Transform, finished } = require("stream");
const { CODECS, option, flushOption } = require("zlib/codecs");

// Node's is 16 KiB. Each chunk costs more here, so they are larger unless the caller says.
const DEFAULT_CHUNK_BYTES = 65536;

// A flush waits its turn among the writes, as an empty chunk that is known by its identity.
const MARKERS = new Map(["none", "sync", "full", "finish"].map((flush) => [flush, Buffer.alloc(0)]));
const FLUSH_OF_MARKER = new Map(MARKERS.entries().map(([flush, marker]) => [marker, flush]));

class ZlibBase extends Transform {
  #codec;
  #options;
  #coder;
  #chunkBytes;
  #eachFlush;
  #lastFlush;
  #resume = null;
  bytesWritten = 0;

  constructor(codec, options) {
    // Among zlib's options, `flush` is a number and not Transform's function.
    super({
      ...options,
      flush: undefined,
      encoding: undefined,
      objectMode: false,
      writableObjectMode: false,
    });
    this.#codec = codec;
    this.#options = options;
    this.#coder = codec.open(options);
    this.#chunkBytes = option(options, "chunkSize", 64, Number.MAX_SAFE_INTEGER, DEFAULT_CHUNK_BYTES);
    this.#eachFlush = flushOption(codec.flushes, options, "flush", "none");
    this.#lastFlush = flushOption(codec.flushes, options, "finishFlush", "finish");
  }

  _transform(chunk, encoding, done) {
    if (!this.#coder.ended) this.bytesWritten += chunk.length;
    this.#coder.write(chunk);
    this.#drain(FLUSH_OF_MARKER.get(chunk) ?? this.#eachFlush, done);
  }

  _flush(done) {
    this.#drain(this.#lastFlush, done);
  }

  // A little input may hold a great deal of output, so it stops whenever the reader has enough.
  #drain(flush, done) {
    while (!this.destroyed) {
      let output;
      try {
        output = this.#coder.read(flush);
      } catch (error) {
        done(error);
        return;
      }
      if (output === null) break;
      let wantsMore = true;
      for (let at = 0; at < output.length; at += this.#chunkBytes) {
        wantsMore = this.push(Buffer.from(output.buffer, at, Math.min(this.#chunkBytes, output.length - at)));
      }
      if (!wantsMore) {
        this.#resume = () => this.#drain(flush, done);
        return;
      }
    }
    this.#endAtStrayInput();
    done();
  }

  // What follows the compressed data is not counted, and ends the output.
  #endAtStrayInput() {
    const { ended, input } = this.#coder;
    if (!ended || input.length === 0) return;
    this.bytesWritten -= input.length;
    input.drop(input.length);
    this.push(null);
  }

  _read(size) {
    const resume = this.#resume;
    this.#resume = null;
    resume?.();
    // If that pushed nothing, no other `_read` would come to release the next write.
    if (this.#resume === null) super._read(size);
  }

  flush(kind, callback) {
    if (typeof kind === "function") [kind, callback] = [undefined, kind];
    const { flushes } = this.#codec;
    const flush = kind === undefined ? "full" : flushes[checkInteger(kind, "kind", 0, flushes.length - 1)];
    if (!this.writableEnded) this.write(MARKERS.get(flush), callback);
    else if (callback && this.writableFinished) queueMicrotask(callback);
    else if (callback) this.once("end", callback);
  }

  params(level, strategy, callback) {
    checkInteger(level, "level", -1, 9);
    checkInteger(strategy, "strategy", 0, 4);
    this.flush(this.#codec.flushes.indexOf("sync"), () => {
      this.#coder.retune?.({ level, strategy });
      callback?.();
    });
  }

  reset() {
    this.#coder = this.#codec.open(this.#options);
  }

  close(callback) {
    if (callback) finished(this, callback);
    this.destroy();
  }
}

for (const [name, codec] of Object.entries(CODECS)) {
  // Not a class, because Node's may be called without `new`.
  const Class = function (options) {
    return Reflect.construct(ZlibBase, [codec, options ?? {}], new.target ?? Class);
  };
  Object.defineProperty(Class, "name", { value: name });
  Object.setPrototypeOf(Class, ZlibBase);
  Object.setPrototypeOf(Class.prototype, ZlibBase.prototype);
  exports[name] = Class;
}
