// What a Hash or an Hmac has been given. It lives in the heap, where images and the memory limit can see it.
// MD5, SHA-1 and SHA-2 fold it into a small state as it comes. The other algorithms keep all of it.

const { concat } = require("buffer/bytes");
const { checkData } = require("buffer/checks");
const { nodeError } = require("errors");

const BLOCK_BYTES = 65536;

class Input {
  #algorithm;
  #key;
  #state = null;
  #blocks = [];
  #recent = [];
  #recentBytes = 0;
  finished = false;

  /** `key` is null for a plain hash. */
  constructor(algorithm, key) {
    this.#algorithm = algorithm;
    this.#key = key;
  }

  #checkOpen() {
    if (this.finished) throw nodeError(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
  }

  add(data, encoding) {
    this.#checkOpen();
    const bytes = checkData(data, "data", encoding === "buffer" ? undefined : encoding);
    // Many tiny arrays would weigh far more than their bytes.
    this.#recentBytes += bytes.length + 16;
    if (this.#recentBytes < BLOCK_BYTES) {
      this.#recent.push(typeof data === "string" ? bytes : new Uint8Array(bytes));
      return;
    }
    const block = concat([...this.#recent, bytes]);
    this.#recent = [];
    this.#recentBytes = 0;
    this.#state = host.native("hash_states.absorb", this.#algorithm, this.#key, this.#state, block);
    // Not `push`, which a cell could replace: only some hosts come here, and replay must not notice.
    if (this.#state === null) this.#blocks[this.#blocks.length] = block;
  }

  copy() {
    this.#checkOpen();
    const copy = new Input(this.#algorithm, this.#key);
    copy.#state = this.#state;
    copy.#blocks = this.#blocks.slice();
    copy.#recent = this.#recent.slice();
    copy.#recentBytes = this.#recentBytes;
    return copy;
  }

  /** `length` is for SHAKE. */
  digest(length) {
    this.#checkOpen();
    const rest = concat(this.#blocks.concat(this.#recent));
    if (this.#state !== null) {
      return host.native("hash_states.finish", this.#algorithm, this.#key, this.#state, rest);
    }
    if (this.#key !== null) return host.native("hashes.hmac", this.#algorithm, this.#key, rest);
    return host.native("hashes.digest", this.#algorithm, rest, length);
  }

  finish(length) {
    const digest = this.digest(length);
    this.#blocks = this.#recent = undefined;
    this.finished = true;
    return digest;
  }
}

module.exports = { Input };
