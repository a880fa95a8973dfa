// The codecs as coders, for streams. All of a coder's state is in the heap, so an open stream survives a restart.
//
// `write(bytes)` gives a coder input. `read(flush)` returns some output, or null when there is no more for now.
// `flush` is "none", "sync", "full" or "finish". A decoder has `ended` once it has met the end of its data.

const { concat, window } = require("buffer/bytes");
const { nodeError } = require("errors");
const { constants, native } = require("zlib/constants");

const NOTHING = new Uint8Array(0);
const DEFLATE_PIECE_BYTES = 1 << 18;
const BROTLI_PIECE_BYTES = 1 << 22;
// What a decoder is given in one step. It bounds the copying when little input makes much output.
const STEP_BYTES = 1 << 16;

/** Bytes in order. It copies what it is given, since a writer may reuse its buffer. */
class Queue {
  #bytes = NOTHING;
  #start = 0;
  #end = 0;

  get length() {
    return this.#end - this.#start;
  }

  add(bytes) {
    if (this.#end + bytes.length > this.#bytes.length) {
      const { length } = this;
      this.#bytes = concat([this.peek(length)], 2 * length + bytes.length);
      this.#start = 0;
      this.#end = length;
    }
    this.#bytes.set(bytes, this.#end);
    this.#end += bytes.length;
  }

  /** A view that later additions leave as it is. */
  peek(most) {
    return window(this.#bytes, this.#start, Math.min(this.#start + most, this.#end));
  }

  drop(count) {
    this.#start += count;
  }
}

class Coder {
  input = new Queue();
  ended = false;

  write(bytes) {
    if (!this.ended) this.input.add(bytes);
  }
}

/** Compresses a piece at a time, each with a new compressor whose output continues that of the last. */
class Encoder extends Coder {
  #pieceBytes;
  #compress;
  #state = null;
  #lastMode;

  constructor(pieceBytes, compress) {
    super();
    this.#pieceBytes = pieceBytes;
    this.#compress = compress;
  }

  read(flush) {
    const isFull = this.input.length > this.#pieceBytes;
    const mode = isFull ? "sync" : flush;
    const isRepeat = this.input.length === 0 && (mode === this.#lastMode || this.#lastMode === "full");
    if (this.ended || mode === "none" || (isRepeat && mode !== "finish")) return null;
    const piece = this.input.peek(this.#pieceBytes);
    const [output, state] = this.#compress(this.#state, piece, mode);
    this.input.drop(piece.length);
    this.#state = state;
    this.#lastMode = mode;
    this.ended = mode === "finish";
    return output;
  }
}

class Decoder extends Coder {
  /** Whether the data may stop here. */
  complete = false;

  read(flush) {
    while (!this.ended) {
      const piece = this.input.peek(STEP_BYTES);
      const [output, used] = this.step(piece);
      this.input.drop(used);
      if (output.length > 0) return output;
      if (used === 0) break;
    }
    if (flush !== "finish" || this.complete) return null;
    const error = nodeError(Error, "Z_BUF_ERROR", "unexpected end of file");
    throw Object.assign(error, { errno: constants.Z_BUF_ERROR });
  }
}

class Inflater extends Decoder {
  #settings;
  #state = null;

  constructor(settings) {
    super();
    this.#settings = settings;
  }

  step(piece) {
    const [output, used, state, status] = native("deflate_steps.inflate", ...this.#settings, this.#state, piece);
    this.#state = state;
    this.ended = status === "ended";
    this.complete = status !== "unfinished";
    return [output, used];
  }
}

let brotliDecoders = 0;

/**
 * Brotli's decoder cannot export its state. Python keeps the live one as a cache, under a digest of its steps.
 * The heap keeps those steps, which is the compressed input, to take them again after a restart.
 */
class BrotliDecoder extends Decoder {
  // Two streams of the same bytes must not take each other's decoder.
  #name = `${brotliDecoders++}`;
  #digest = null;
  #steps = Object.setPrototypeOf([], null);

  step(piece) {
    const { native: call } = host;
    const steps = this.#steps;
    // A replay may take this branch when the live run did not. So it uses nothing that a cell could have replaced.
    if (this.#digest !== null && !call("brotli_steps.isLive", this.#digest)) {
      for (let i = 0, digest = null; i < steps.length; i++) {
        digest = call("brotli_steps.decompress", this.#name, digest, steps[i])[2];
      }
    }
    const [output, used, digest, ended] = native("brotli_steps.decompress", this.#name, this.#digest, piece);
    steps[steps.length] = piece;
    this.#digest = digest;
    this.ended = this.complete = ended;
    if (ended) steps.length = 0;
    return [output, used];
  }
}

/** `settings` is read at each piece, so that a stream's `params` can change it. */
const deflater = (settings) =>
  new Encoder(DEFLATE_PIECE_BYTES, (...step) => native("deflate_steps.deflate", ...settings, ...step));

const brotliEncoder = (params, pieceBytes = BROTLI_PIECE_BYTES) =>
  new Encoder(pieceBytes, (...step) => native("brotli_steps.compress", params, ...step));

module.exports = { deflater, brotliEncoder, Inflater, BrotliDecoder };
