// crypto.subtle: digests only.

const { checkBinary } = require("buffer/checks");
const { unsupportedMembers } = require("errors");

const DIGESTS = new Map([1, 256, 384, 512].map((bits) => [`SHA-${bits}`, `sha${bits}`]));

class SubtleCrypto {
  async digest(algorithm, data) {
    const name = `${algorithm?.name ?? algorithm}`;
    const bytes = checkBinary(data, "data");
    const digest = DIGESTS.get(name.toUpperCase());
    if (digest === undefined)
      throw new DOMException(`Unrecognized algorithm name: ${name}`, "NotSupportedError");
    return host.native("hashes.digest", digest, bytes, null).buffer;
  }

  get [Symbol.toStringTag]() {
    return "SubtleCrypto";
  }
}

unsupportedMembers(SubtleCrypto.prototype, "crypto.subtle", [
  ...["encrypt", "decrypt", "sign", "verify", "deriveBits", "deriveKey"],
  ...["generateKey", "importKey", "exportKey", "wrapKey", "unwrapKey"],
]);

module.exports = new SubtleCrypto();
