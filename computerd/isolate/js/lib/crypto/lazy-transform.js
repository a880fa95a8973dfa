// An object that becomes a Transform when it is first used as one. Most hashes never are, and need not load streams.

// Whatever uses a stream begins with one of these.
const FIRST_USES = [
  "_readableState", "_writableState", "readable", "writable", "destroy", Symbol.asyncIterator,
  "on", "once", "addListener", "prependListener", "emit",
  "write", "end", "cork", "setDefaultEncoding", "read", "pipe", "pause", "resume", "setEncoding", "toArray",
];

class LazyTransform {
  #options;
  #started = false;

  static {
    for (const name of FIRST_USES) {
      Object.defineProperty(this.prototype, name, {
        configurable: true,
        get() {
          const { Transform } = require("stream");
          if (#started in this && !this.#started) this.#start(Transform);
          return Object.hasOwn(this, name) ? this[name] : Reflect.get(Transform.prototype, name, this);
        },
        set(value) {
          Object.defineProperty(this, name, { value, configurable: true, enumerable: true, writable: true });
        },
      });
    }
  }

  constructor(options) {
    this.#options = options;
  }

  #start(Transform) {
    this.#started = true;
    Object.setPrototypeOf(LazyTransform.prototype, Transform.prototype);
    Transform.call(this, this.#options);
  }
}

module.exports = { LazyTransform };
