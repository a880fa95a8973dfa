// node:crypto: hashes, secret keys and randomness. Ciphers, signatures and key pairs throw.

const { Buffer } = require("buffer");
const { window } = require("buffer/bytes");
const { checkBinary } = require("buffer/checks");
const { checkInteger } = require("checks");
const hashes = require("crypto/hashes");
const { KeyObject, createSecretKey } = require("crypto/keys");
const { nodeError, invalidArgType, invalidArgValue, outOfRange, expectType, unsupportedMembers } = require("errors");
const webcrypto = require("webcrypto");

const RANDOM_INT_BYTES = 6;
const RANDOM_INT_SPAN = 256 ** RANDOM_INT_BYTES;

/** The callback form of `work`. Bad arguments still throw at once, as in Node. */
function withCallback(work, args) {
  const callback = args.pop();
  expectType("callback", "function", callback);
  const result = work(...args);
  queueMicrotask(() => callback(null, result));
}

const withOptionalCallback =
  (work) =>
  (...args) =>
    typeof args.at(-1) === "function" ? withCallback(work, args) : work(...args);

function randomFillSync(buffer, offset = 0, size = undefined) {
  const bytes = checkBinary(buffer, "buf");
  const width = buffer.BYTES_PER_ELEMENT ?? 1;
  const start = checkInteger(offset, "offset", 0, bytes.length / width) * width;
  const room = (bytes.length - start) / width;
  // The bytes are recorded, so they count as a payload.
  const count =
    checkInteger(size ?? room, "size", 0, Math.min(room, host.limits.maxPayloadBytes / width)) * width;
  window(bytes, start, start + count).set(host.randomBytes(count));
  return buffer;
}

function randomBytes(size) {
  return randomFillSync(Buffer.alloc(checkInteger(size, "size", 0, host.limits.maxPayloadBytes)));
}

function randomInt(min, max) {
  if (max === undefined) [min, max] = [0, min];
  for (const [name, bound] of Object.entries({ min, max })) {
    if (!Number.isSafeInteger(bound)) throw invalidArgType(name, "a safe integer", bound);
  }
  if (max <= min) throw outOfRange("max", `greater than the value of "min" (${min})`, max);
  const range = max - min;
  if (range >= RANDOM_INT_SPAN) throw outOfRange("max - min", `<= ${RANDOM_INT_SPAN - 1}`, range);
  // A draw from the last, incomplete run of `range` values would favour small results.
  const fair = RANDOM_INT_SPAN - (RANDOM_INT_SPAN % range);
  for (;;) {
    const draw = host.randomBytes(RANDOM_INT_BYTES).reduce((sum, byte) => sum * 256 + byte, 0);
    if (draw < fair) return min + (draw % range);
  }
}

function timingSafeEqual(a, b) {
  const left = checkBinary(a, "buf1");
  const right = checkBinary(b, "buf2");
  if (left.length === right.length) return host.native("hashes.equal", left, right);
  throw nodeError(
    RangeError,
    "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH",
    "Input buffers must have the same byte length",
  );
}

function generateKeySync(type, options) {
  if (type !== "hmac" && type !== "aes") throw invalidArgValue("type", type, "must be 'hmac' or 'aes'");
  const bits = checkInteger(options?.length, "options.length", 8, 2 ** 31 - 1);
  if (type === "aes" && ![128, 192, 256].includes(bits)) {
    throw invalidArgValue("options.length", bits, "must be one of: 128, 192, 256");
  }
  return createSecretKey(randomBytes(bits >> 3));
}

module.exports = {
  ...hashes,
  pbkdf2: (...args) => withCallback(hashes.pbkdf2Sync, args),
  hkdf: (...args) => withCallback(hashes.hkdfSync, args),
  scrypt: (...args) => withCallback(hashes.scryptSync, args),
  KeyObject,
  createSecretKey,
  generateKey: (...args) => withCallback(generateKeySync, args),
  generateKeySync,
  getFips: () => 0,
  // Packages read these as they load.
  constants: Object.freeze({
    RSA_PKCS1_PADDING: 1, RSA_NO_PADDING: 3, RSA_PKCS1_OAEP_PADDING: 4, RSA_PKCS1_PSS_PADDING: 6,
    RSA_PSS_SALTLEN_DIGEST: -1, RSA_PSS_SALTLEN_MAX_SIGN: -2, RSA_PSS_SALTLEN_AUTO: -2,
  }),
  randomBytes: withOptionalCallback(randomBytes),
  randomInt: withOptionalCallback(randomInt),
  randomFill: (...args) => withCallback(randomFillSync, args),
  randomFillSync,
  randomUUID: webcrypto.randomUUID,
  getRandomValues: webcrypto.getRandomValues,
  timingSafeEqual,
  webcrypto,
  subtle: webcrypto.subtle,
};

const LACKING = `Certificate Cipher Cipheriv Decipher Decipheriv DiffieHellman DiffieHellmanGroup ECDH Sign Verify
  X509Certificate checkPrime checkPrimeSync createCipher createCipheriv createDecipher createDecipheriv
  createDiffieHellman createDiffieHellmanGroup createECDH createPrivateKey createPublicKey createSign createVerify
  diffieHellman generateKeyPair generateKeyPairSync generatePrime generatePrimeSync getCipherInfo getCiphers getCurves
  getDiffieHellman privateDecrypt privateEncrypt publicDecrypt publicEncrypt secureHeapUsed setEngine setFips sign
  verify`.split(/\s+/);
const ADVICE =
  "there are only hashes, HMAC and key derivation. Use a pure JavaScript package or a host module";
unsupportedMembers(module.exports, "crypto", LACKING, ADVICE);
