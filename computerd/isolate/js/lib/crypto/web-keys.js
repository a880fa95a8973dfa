// CryptoKey. Only crypto.subtle makes one.

const { illegalConstructor, printFields } = require("web-class");

const PERMIT = Symbol("permit");
const internals = {};

class CryptoKey {
  #secret;
  #algorithm;
  #extractable;
  #usages;

  static {
    internals.makeKey = (...fields) => new CryptoKey(PERMIT, ...fields);
    internals.isCryptoKey = (value) => Object(value) === value && #secret in value;
    internals.secretOf = (key) => key.#secret;
  }

  constructor(permit, secret, algorithm, extractable, usages) {
    if (permit !== PERMIT) throw illegalConstructor();
    this.#secret = secret;
    this.#algorithm = algorithm;
    this.#extractable = extractable;
    this.#usages = usages;
  }

  get type() {
    return "secret";
  }

  get extractable() {
    return this.#extractable;
  }

  get algorithm() {
    return this.#algorithm;
  }

  get usages() {
    return [...this.#usages];
  }
}

printFields(CryptoKey, ["type", "extractable", "algorithm", "usages"]);

module.exports = { CryptoKey, ...internals };
