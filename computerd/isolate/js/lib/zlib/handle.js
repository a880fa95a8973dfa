// A zlib stream's `_handle`: its coder and options.
// Node does not document it, but pngjs and tar drive it themselves, so `writeSync` and `close` are as they expect.

const { checkInteger } = require("checks");
const { flushOption } = require("zlib/codecs");

class Handle {
  #codec;
  #options;
  #unread = new Uint8Array(0);

  constructor(codec, options) {
    this.#codec = codec;
    this.#options = options;
    this.eachFlush = flushOption(codec.flushes, options, "flush", "none");
    this.lastFlush = flushOption(codec.flushes, options, "finishFlush", "finish");
    this.reset();
  }

  /** A coder's name for one of the flush constants. */
  flushNamed(kind) {
    const { flushes } = this.#codec;
    return flushes[checkInteger(kind, "kind", 0, flushes.length - 1)];
  }

  reset() {
    this.coder = this.#codec.open(this.#options);
  }

  /** Returns how much input is left, which is none, and how much room. */
  writeSync(kind, input, inputStart, inputLength, output, outputStart, room) {
    this.coder.write(input.subarray(inputStart, inputStart + inputLength));
    while (room > 0) {
      const bytes = this.#unread.length > 0 ? this.#unread : this.coder.read(this.flushNamed(kind));
      if (bytes === null) break;
      const count = Math.min(bytes.length, room);
      output.set(bytes.subarray(0, count), outputStart);
      this.#unread = bytes.subarray(count);
      outputStart += count;
      room -= count;
    }
    return [0, room];
  }

  close() {}
}

module.exports = { Handle };
