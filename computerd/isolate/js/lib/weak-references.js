// WeakRef and FinalizationRegistry for imported files. The language lets an engine never collect,
// and only then can a replay be exact: so a reference is strong, and no callback ever runs.

function expectCollectable(name, value) {
  const isCollectable =
    typeof value === "symbol" ? Symbol.keyFor(value) === undefined : Object(value) === value;
  if (!isCollectable) throw new TypeError(`The ${name} must be an object or an unregistered symbol`);
}

class WeakRef {
  #target;

  constructor(target) {
    expectCollectable("target", target);
    this.#target = target;
  }

  deref() {
    return this.#target;
  }
}

class FinalizationRegistry {
  #tokens = new WeakSet();

  constructor(cleanup) {
    require("errors").expectType("cleanup", "function", cleanup);
  }

  register(target, held, token = undefined) {
    expectCollectable("target", target);
    if (target === held) throw new TypeError("The target and the held value must differ");
    if (token !== undefined) this.#tokens.add(token);
  }

  unregister(token) {
    expectCollectable("token", token);
    return this.#tokens.delete(token);
  }
}

for (const { name, prototype } of [WeakRef, FinalizationRegistry]) {
  Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
}

module.exports = { WeakRef, FinalizationRegistry };
