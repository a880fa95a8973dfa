// node:crypto's hashes, HMAC and key derivation.

const { Buffer } = require("buffer");
const { checkData } = require("buffer/checks");
const { findCodec } = require("buffer/codecs");
const { checkInteger } = require("checks");
const { Input } = require("crypto/hash-input");
const { keyBytes } = require("crypto/keys");
const { LazyTransform } = require("crypto/lazy-transform");
const { nodeError, expectType, invalidArgValue } = require("errors");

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
// scrypt works outside the heap, so it needs a bound of its own.
const MAX_SCRYPT_BYTES = 512 << 20;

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

/** As a stream, it takes the input and gives the digest as its only chunk. `digest` still works then. */
class Digester extends LazyTransform {
  _transform(chunk, encoding, done) {
    this.update(chunk, encoding);
    done();
  }
}

class Hash extends Digester {
  #name;
  #length;
  #input;

  constructor(algorithm, options) {
    super(options);
    const name = algorithmFor(algorithm);
    this.#name = algorithm;
    this.#input = new Input(name, null);
    this.#length = SHAKE_LENGTHS[name];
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
    this.#input.add(data, encoding);
    return this;
  }

  copy(options) {
    const copy = new Hash(this.#name, options);
    copy.#input = this.#input.copy();
    return copy;
  }

  digest(encoding) {
    return output(this.#input.finish(this.#length), encoding);
  }

  _flush(done) {
    done(null, output(this.#input.digest(this.#length)));
  }
}

class Hmac extends Digester {
  #input;

  constructor(algorithm, key, options) {
    super(options);
    const name = algorithmFor(algorithm, { keyed: true });
    this.#input = new Input(name, new Uint8Array(keyBytes(key, "key", options?.encoding)));
  }

  update(data, encoding) {
    this.#input.add(data, encoding);
    return this;
  }

  digest(encoding) {
    return output(this.#input.finished ? new Uint8Array(0) : this.#input.finish(), encoding);
  }

  _flush(done) {
    done(null, output(this.#input.digest()));
  }
}

function hash(algorithm, data, encoding = "hex") {
  if (encoding !== "buffer" && !findCodec(encoding)) throw invalidArgValue("outputEncoding", encoding);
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

function hkdfSync(digest, key, salt, info, length) {
  const name = algorithmFor(digest, { keyed: true });
  const args = [keyBytes(key, "ikm"), checkData(salt, "salt"), checkData(info, "info")];
  return host.native("hashes.hkdf", name, ...args, checkInteger(length, "length", 0, MAX_INT32)).buffer;
}

function scryptSync(password, salt, keylen, options) {
  const setting = (name, alias, fallback) =>
    checkInteger(options?.[name] ?? options?.[alias] ?? 0, name, 0, MAX_INT32) || fallback;
  const key = host.native(
    "hashes.scrypt",
    checkData(password, "password"),
    checkData(salt, "salt"),
    checkInteger(keylen, "keylen", 0, host.limits.maxPayloadBytes),
    setting("N", "cost", 16384),
    setting("r", "blockSize", 8),
    setting("p", "parallelization", 1),
    Math.min(setting("maxmem", "maxmem", 32 << 20), MAX_SCRYPT_BYTES),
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
  hkdfSync,
  scryptSync,
};
