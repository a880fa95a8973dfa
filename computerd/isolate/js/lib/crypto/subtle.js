// crypto.subtle: digests, HMAC, PBKDF2 and HKDF.

const { checkBinary } = require("buffer/checks");
const { codecFor } = require("buffer/codecs");
const { checkInteger } = require("checks");
const { makeKey, isCryptoKey, secretOf } = require("crypto/web-keys");
const { nodeError, invalidArgType, invalidArgValue, unsupportedMembers } = require("errors");

const DIGESTS = new Map([1, 256, 384, 512].map((bits) => [`SHA-${bits}`, `sha${bits}`]));
const DERIVING = ["deriveKey", "deriveBits"];
const USAGES = { HMAC: ["sign", "verify"], PBKDF2: DERIVING, HKDF: DERIVING };
const ADVICE =
  "there are only digests, HMAC, PBKDF2 and HKDF. Use a pure JavaScript package or a host module";
const base64url = codecFor("base64url");

const failure = (name, message) => new DOMException(message, name);

function nameOf(algorithm, known) {
  const name = `${algorithm?.name ?? algorithm}`;
  if (known.includes(name.toUpperCase())) return name.toUpperCase();
  throw failure("NotSupportedError", `The algorithm ${name} is not supported here: ${ADVICE}`);
}

function required(algorithm, member) {
  if (algorithm[member] !== undefined) return algorithm[member];
  throw nodeError(TypeError, "ERR_MISSING_OPTION", `algorithm.${member} is required`);
}

const hashOf = (algorithm) => nameOf(required(algorithm, "hash"), [...DIGESTS.keys()]);
const jwkAlgorithm = (hash) => hash.replace("SHA-", "HS");

/** The bits in a new HMAC key, which are one block of its hash unless the caller says. */
function hmacLength(algorithm) {
  nameOf(algorithm, ["HMAC"]);
  const block = ["SHA-1", "SHA-256"].includes(hashOf(algorithm)) ? 512 : 1024;
  return checkBits(algorithm.length ?? block);
}

function checkBits(length) {
  if (length === null || length === undefined || length % 8 !== 0) {
    throw failure("OperationError", "length must be a multiple of 8");
  }
  return checkInteger(length, "length", 0, 8 * host.limits.maxPayloadBytes);
}

function newKey(secret, algorithm, extractable, keyUsages) {
  const name = nameOf(algorithm, Object.keys(USAGES));
  if (typeof keyUsages !== "object" || !keyUsages?.[Symbol.iterator]) {
    throw invalidArgType("keyUsages", "a sequence", keyUsages);
  }
  const usages = [...new Set(keyUsages)];
  if (usages.length === 0 || !usages.every((usage) => USAGES[name].includes(usage))) {
    throw failure("SyntaxError", `The usages of this key must be among ${USAGES[name].join(" and ")}`);
  }
  if (name !== "HMAC") {
    if (extractable) throw failure("SyntaxError", `${name} keys are not extractable`);
    return makeKey(secret, { name }, false, usages);
  }
  const [hash, length] = [{ name: hashOf(algorithm) }, 8 * secret.length];
  if (length === 0) throw failure("DataError", "Zero-length key is not supported");
  if ((algorithm.length ?? length) !== length) throw failure("DataError", "Invalid key length");
  return makeKey(secret, { name, hash, length }, Boolean(extractable), usages);
}

function secretOfJwk(jwk, algorithm, extractable, usages) {
  nameOf(algorithm, ["HMAC"]);
  const faults = {
    kty: jwk?.kty !== "oct",
    k: typeof jwk?.k !== "string",
    use: (jwk?.use ?? "sig") !== "sig",
    alg: jwk?.alg !== undefined && jwk.alg !== jwkAlgorithm(hashOf(algorithm)),
    ext: jwk?.ext === false && extractable,
    key_ops: jwk?.key_ops && ![...usages].every((usage) => jwk.key_ops.includes(usage)),
  };
  const fault = Object.keys(faults).find((name) => faults[name]);
  if (fault) throw failure("DataError", `The JWK's "${fault}" does not fit the key that was asked for`);
  return base64url.encode(jwk.k);
}

function checkKey(key) {
  if (!isCryptoKey(key)) throw invalidArgType("key", "CryptoKey", key);
}

function secretFor(usage, name, key) {
  checkKey(key);
  if (key.algorithm.name === name && key.usages.includes(usage)) return secretOf(key);
  throw failure("InvalidAccessError", `Unable to use this key to ${usage} with ${name}`);
}

function hmac(usage, algorithm, key, data) {
  const secret = secretFor(usage, nameOf(algorithm, ["HMAC"]), key);
  return host.native("hashes.hmac", DIGESTS.get(key.algorithm.hash.name), secret, checkBinary(data, "data"));
}

function derive(usage, algorithm, key, length) {
  const name = nameOf(algorithm, ["PBKDF2", "HKDF"]);
  const binary = (member) => checkBinary(required(algorithm, member), `algorithm.${member}`);
  const args = [DIGESTS.get(hashOf(algorithm)), secretFor(usage, name, key), binary("salt")];
  const size = checkBits(length) / 8;
  if (name === "HKDF") return host.native("hashes.hkdf", ...args, binary("info"), size);
  const iterations = checkInteger(required(algorithm, "iterations"), "algorithm.iterations", 0, 2 ** 31 - 1);
  if (iterations === 0) throw failure("OperationError", "iterations cannot be zero");
  return host.native("hashes.pbkdf2", ...args, iterations, size);
}

function checkFormat(format) {
  if (format === "raw" || format === "jwk") return;
  if (format !== "spki" && format !== "pkcs8") throw invalidArgValue("format", format);
  throw failure("NotSupportedError", `The ${format} format is not supported here: ${ADVICE}`);
}

class SubtleCrypto {
  async digest(algorithm, data) {
    const bytes = checkBinary(data, "data");
    return host.native("hashes.digest", DIGESTS.get(nameOf(algorithm, [...DIGESTS.keys()])), bytes, null)
      .buffer;
  }

  async generateKey(algorithm, extractable, usages) {
    return newKey(host.randomBytes(hmacLength(algorithm) / 8), algorithm, extractable, usages);
  }

  async importKey(format, data, algorithm, extractable, usages) {
    checkFormat(format);
    const secret =
      format === "jwk"
        ? secretOfJwk(data, algorithm, extractable, usages)
        : new Uint8Array(checkBinary(data, "keyData"));
    return newKey(secret, algorithm, extractable, usages);
  }

  async exportKey(format, key) {
    checkFormat(format);
    checkKey(key);
    if (!key.extractable) throw failure("InvalidAccessException", "key is not extractable");
    if (format === "raw") return secretOf(key).slice().buffer;
    const alg = jwkAlgorithm(key.algorithm.hash.name);
    return { key_ops: key.usages, ext: true, kty: "oct", k: base64url.decode(secretOf(key)), alg };
  }

  async sign(algorithm, key, data) {
    return hmac("sign", algorithm, key, data).buffer;
  }

  async verify(algorithm, key, signature, data) {
    return host.native(
      "hashes.equal",
      hmac("verify", algorithm, key, data),
      checkBinary(signature, "signature"),
    );
  }

  async deriveBits(algorithm, key, length) {
    return derive("deriveBits", algorithm, key, length).buffer;
  }

  async deriveKey(algorithm, key, derived, extractable, usages) {
    return newKey(derive("deriveKey", algorithm, key, hmacLength(derived)), derived, extractable, usages);
  }

  get [Symbol.toStringTag]() {
    return "SubtleCrypto";
  }
}

const LACKING = ["encrypt", "decrypt", "wrapKey", "unwrapKey"];
unsupportedMembers(SubtleCrypto.prototype, "crypto.subtle", LACKING, ADVICE);

module.exports = new SubtleCrypto();
