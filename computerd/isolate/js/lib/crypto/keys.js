// node:crypto's KeyObject. Every key is a secret one.

const { compare } = require("buffer/bytes");
const { checkData } = require("buffer/checks");
const { codecFor } = require("buffer/codecs");
const { secretOf, isCryptoKey } = require("crypto/web-keys");
const { invalidArgType, invalidArgValue } = require("errors");
const { printFields } = require("web-class");

/** The bytes of a KeyObject, a CryptoKey, a string or binary data. The caller must not change them. */
let keyBytes;
let isKeyObject;

class KeyObject {
  #bytes;

  static {
    isKeyObject = (value) => Object(value) === value && #bytes in value;
    keyBytes = (key, name, encoding) => {
      if (key instanceof KeyObject) return key.#bytes;
      return isCryptoKey(key) ? secretOf(key) : checkData(key, name, encoding);
    };
  }

  constructor(type, bytes) {
    if (type !== "secret") throw invalidArgValue("type", type);
    if (!(bytes instanceof Uint8Array)) throw invalidArgType("handle", "object", bytes);
    this.#bytes = new Uint8Array(bytes);
  }

  static from(key) {
    if (!isCryptoKey(key)) throw invalidArgType("key", "CryptoKey", key);
    return new SecretKeyObject("secret", secretOf(key));
  }

  get type() {
    return "secret";
  }

  equals(other) {
    if (!(other instanceof KeyObject)) throw invalidArgType("otherKeyObject", "KeyObject", other);
    return compare(this.#bytes, other.#bytes) === 0;
  }
}

class SecretKeyObject extends KeyObject {
  get symmetricKeySize() {
    return keyBytes(this).length;
  }

  export({ format = "buffer" } = {}) {
    if (format === "buffer") return require("buffer").Buffer.from(keyBytes(this));
    if (format === "jwk") return { kty: "oct", k: codecFor("base64url").decode(keyBytes(this)) };
    throw invalidArgValue("options.format", format, "must be one of: undefined, 'buffer', 'jwk'");
  }
}

printFields(KeyObject, ["type"]);

const createSecretKey = (key, encoding) => new SecretKeyObject("secret", checkData(key, "key", encoding));

module.exports = { KeyObject, createSecretKey, keyBytes, isKeyObject };
