// The global `crypto`. Most sessions want only a UUID, so the rest loads on first use.

const MAX_RANDOM_BYTES = 65536;
const INTEGER_ARRAY = /^(Big)?(Int|Uint)\d+(Clamped)?Array$/;

class Crypto {
  randomUUID() {
    const bytes = host.randomBytes(16);
    bytes[6] = (bytes[6] & 0x0f) | 0x40; // version 4
    bytes[8] = (bytes[8] & 0x3f) | 0x80; // the RFC 9562 variant
    const hex = bytes.toHex();
    return [hex.slice(0, 8), hex.slice(8, 12), hex.slice(12, 16), hex.slice(16, 20), hex.slice(20)].join("-");
  }

  getRandomValues(array) {
    if (!ArrayBuffer.isView(array) || !INTEGER_ARRAY.test(array[Symbol.toStringTag])) {
      throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
    }
    if (array.byteLength > MAX_RANDOM_BYTES) {
      throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
    }
    new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(host.randomBytes(array.byteLength));
    return array;
  }

  get subtle() {
    return require("crypto/subtle");
  }

  get CryptoKey() {
    return require("crypto/web-keys").CryptoKey;
  }

  get [Symbol.toStringTag]() {
    return "Crypto";
  }
}

module.exports = new Crypto();
