// node:crypto's hashes, HMAC and PBKDF2.

const { Buffer } = require("buffer");
const { concat } = require("buffer/bytes");
const { checkInteger, checkData } = require("buffer/checks");
const { findCodec } = require("buffer/codecs");
const { nodeError, expectType } = require("errors");

// Node's name, then hashlib's.
const ALGORITHMS = new Map([
  ["blake2b512", "blake2b"],
  ["blake2s256", "blake2s"],
  ...["md5", "sha1", "sha224", "sha256", "sha384", "sha512"].map((name) => [name, name]),
  ...[224, 256, 384, 512].map((bits) => [`sha3-${bits}`, `sha3_${bits}`]),
  ["shake128", "shake_128"],
  ["shake256", "shake_256"],
]);
const SHAKE_LENGTHS = { shake_128: 16, shake_256: 32 };
const MAX_INT32 = 2 ** 31 - 1;
const BLOCK_BYTES = 65536;

const getHashes = () => [...ALGORITHMS.keys()].sort();

function algorithmFor(name, { keyed = false } = {}) {
  expectType("algorithm", "string", name);
  const found = ALGORITHMS.get(name) ?? ALGORITHMS.get(name.toLowerCase().replace(/^rsa-|(?<=sha)2?-/g, ""));
  if (found !== undefined && !(keyed && found in SHAKE_LENGTHS)) return found;
  const message = `Digest method not supported: ${name}. See crypto.getHashes()`;
  throw nodeError(keyed ? TypeError : Error, "ERR_CRYPTO_INVALID_DIGEST", message);
}

function output(bytes, encoding) {
  return (encoding && findCodec(encoding)?.decode(bytes)) ?? Buffer.from(bytes.buffer);
}

/** A copy of all input so far. It lives in the heap, where replay and the memory limit can see it. */
class Input {
  #blocks = [];
  #recent = [];
  #recentBytes = 0;
  finished = false;

  #checkOpen() {
    if (this.finished) throw nodeError(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
  }

  add(data, encoding) {
    this.#checkOpen();
    const bytes = checkData(data, "data", encoding);
    this.#recent.push(typeof data === "string" ? bytes : new Uint8Array(bytes));
    // Many tiny arrays would weigh far more than their bytes.
    this.#recentBytes += bytes.length + 1;
    if (this.#recentBytes < BLOCK_BYTES) return;
    this.#blocks.push(concat(this.#recent));
    this.#recent = [];
    this.#recentBytes = 0;
  }

  peek() {
    this.#checkOpen();
    const chunks = this.#blocks.concat(this.#recent);
    return chunks.length === 1 ? chunks[0] : concat(chunks);
  }

  finish() {
    const bytes = this.peek();
    this.#blocks = this.#recent = undefined;
    this.finished = true;
    return bytes;
  }
}

class Hash {
  #name;
  #algorithm;
  #length;
  #input = new Input();

  constructor(algorithm, options) {
    this.#name = algorithm;
    this.#algorithm = algorithmFor(algorithm);
    this.#length = SHAKE_LENGTHS[this.#algorithm];
    if (options?.outputLength === undefined) return;
    checkInteger(options.outputLength, "options.outputLength", 0, host.limits.maxPayloadBytes);
    if (this.#length !== undefined) {
      this.#length = options.outputLength;
    } else if (options.outputLength !== hash(algorithm, "", "buffer").length) {
      throw nodeError(
        Error,
        "ERR_OSSL_EVP_NOT_XOF_OR_INVALID_LENGTH",
        `${algorithm} has a fixed output length`,
      );
    }
  }

  update(data, encoding) {
    this.#input.add(data, encoding === "buffer" ? undefined : encoding);
    return this;
  }

  copy(options) {
    return new Hash(this.#name, options).update(this.#input.peek());
  }

  digest(encoding) {
    return output(
      host.native("hashes.digest", this.#algorithm, this.#input.finish(), this.#length),
      encoding,
    );
  }
}

class Hmac {
  #algorithm;
  #key;
  #input = new Input();

  constructor(algorithm, key, options) {
    this.#algorithm = algorithmFor(algorithm, { keyed: true });
    this.#key = new Uint8Array(checkData(key, "key", options?.encoding));
  }

  update(data, encoding) {
    this.#input.add(data, encoding === "buffer" ? undefined : encoding);
    return this;
  }

  digest(encoding) {
    if (this.#input.finished) return output(new Uint8Array(0), encoding);
    return output(host.native("hashes.hmac", this.#algorithm, this.#key, this.#input.finish()), encoding);
  }
}

function hash(algorithm, data, encoding = "hex") {
  if (encoding !== "buffer" && !findCodec(encoding))
    throw require("errors").invalidArgValue("outputEncoding", encoding);
  const name = algorithmFor(algorithm);
  return output(host.native("hashes.digest", name, checkData(data, "data"), SHAKE_LENGTHS[name]), encoding);
}

function pbkdf2Sync(password, salt, iterations, keylen, digest) {
  const key = host.native(
    "hashes.pbkdf2",
    algorithmFor(digest, { keyed: true }),
    checkData(password, "password"),
    checkData(salt, "salt"),
    checkInteger(iterations, "iterations", 1, MAX_INT32),
    checkInteger(keylen, "keylen", 0, host.limits.maxPayloadBytes),
  );
  return output(key);
}

module.exports = {
  Hash,
  Hmac,
  createHash: (algorithm, options) => new Hash(algorithm, options),
  createHmac: (algorithm, key, options) => new Hmac(algorithm, key, options),
  getHashes,
  hash,
  pbkdf2Sync,
};
