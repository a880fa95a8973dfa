// node:async_hooks. The engine does not say which `await` a job continues, so a store is known only while the call
// that set it is on the stack. Anywhere else `getStore` throws, because a guess could give another task's store.

const { expectType, unsupported, unsupportedMembers } = require("errors");

// Storage -> store, for the calls that are running now. It is replaced, never changed.
let stores = new Map();

function within(context, callback, receiver, args) {
  const outer = stores;
  stores = context;
  try {
    return Reflect.apply(callback, receiver, args);
  } finally {
    stores = outer;
  }
}

class AsyncResource {
  #context = stores;

  static bind(callback, type, receiver) {
    return new AsyncResource(type ?? "bound-anonymous-fn").bind(callback, receiver);
  }

  constructor(type) {
    expectType("type", "string", type);
  }

  runInAsyncScope(callback, receiver, ...args) {
    return within(this.#context, callback, receiver, args);
  }

  bind(callback, receiver) {
    expectType("fn", "function", callback);
    const context = this.#context;
    function bound(...args) {
      return within(context, callback, receiver ?? this, args);
    }
    return Object.defineProperty(bound, "length", { value: callback.length });
  }

  emitDestroy() {
    return this;
  }
}

class AsyncLocalStorage {
  #isEnabled = false;

  static bind(callback) {
    return AsyncResource.bind(callback);
  }

  static snapshot() {
    return AsyncResource.bind((callback, ...args) => callback(...args));
  }

  run(store, callback, ...args) {
    this.#isEnabled = true;
    return within(new Map(stores).set(this, store), callback, null, args);
  }

  exit(callback, ...args) {
    return within(new Map(stores).set(this, undefined), callback, null, args);
  }

  disable() {
    this.#isEnabled = false;
  }

  getStore() {
    if (!this.#isEnabled) return undefined;
    if (stores.has(this)) return stores.get(this);
    throw unsupported(
      "AsyncLocalStorage.getStore outside run(), or after an await or a timer,",
      "read the store before the first await, or pass it as an argument",
    );
  }
}

const advice = "the engine does not track asynchronous calls; pass the context as an argument";
unsupportedMembers(AsyncLocalStorage.prototype, "AsyncLocalStorage", ["enterWith"], advice);
unsupportedMembers(AsyncResource.prototype, "AsyncResource", ["asyncId", "triggerAsyncId"], advice);

module.exports = unsupportedMembers(
  { AsyncLocalStorage, AsyncResource, asyncWrapProviders: Object.freeze({ __proto__: null }) },
  "async_hooks",
  ["createHook", "executionAsyncId", "executionAsyncResource", "triggerAsyncId"],
  advice,
);
