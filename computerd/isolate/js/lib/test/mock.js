// mock.fn, mock.method and their kin.

const { expectType, invalidArgValue, unsupportedMembers } = require("errors");

// What a mock's `mock` property holds.
class MockFunctionContext {
  #calls = [];
  #once = new Map(); // number of a call -> its implementation
  #original;
  #implementation;
  #times;
  #putBack;

  static wrap(original, implementation, { times = Infinity }, putBack) {
    expectType("implementation", "function", implementation);
    const context = new MockFunctionContext();
    context.#original = original;
    context.#implementation = implementation;
    context.#times = times;
    context.#putBack = putBack;
    return new Proxy(original, {
      get: (target, name, receiver) => (name === "mock" ? context : Reflect.get(target, name, receiver)),
      apply: (_, receiver, args) =>
        context.#record({ arguments: args, target: undefined, this: receiver }, (run) =>
          Reflect.apply(run, receiver, args),
        ),
      construct(target, args, newTarget) {
        const call = { arguments: args, target, this: undefined };
        return context.#record(call, (run) => (call.this = Reflect.construct(run, args, newTarget)));
      },
    });
  }

  #record(call, perform) {
    const number = this.#calls.length;
    const implementation = this.#once.get(number) ?? this.#implementation;
    this.#once.delete(number);
    if (number + 1 === this.#times) this.restore();
    Object.assign(call, { error: undefined, result: undefined, stack: new Error() });
    try {
      return (call.result = perform(implementation));
    } catch (error) {
      call.error = error;
      throw error;
    } finally {
      this.#calls.push(call);
    }
  }

  get calls() {
    return [...this.#calls];
  }

  callCount() {
    return this.#calls.length;
  }

  resetCalls() {
    this.#calls = [];
  }

  mockImplementation(implementation) {
    expectType("implementation", "function", implementation);
    this.#implementation = implementation;
  }

  mockImplementationOnce(implementation, onCall = this.#calls.length) {
    expectType("implementation", "function", implementation);
    this.#once.set(onCall, implementation);
  }

  restore() {
    if (this.#putBack) this.#putBack();
    else this.#implementation = this.#original;
  }
}

function descriptorOf(object, name) {
  if (object === null) return undefined;
  return Object.getOwnPropertyDescriptor(object, name) ?? descriptorOf(Object.getPrototypeOf(object), name);
}

const functionsIn = (args) => args.filter((each) => typeof each === "function");
const optionsIn = (args) => args.find((each) => typeof each === "object") ?? {};

class MockTracker {
  #mocks = [];
  #timers;

  get timers() {
    return (this.#timers ??= new (require("test/mock-timers").MockTimers)());
  }

  fn(...args) {
    const [original = function () {}, implementation = original] = functionsIn(args);
    this.#mocks.push(MockFunctionContext.wrap(original, implementation, optionsIn(args)));
    return this.#mocks.at(-1);
  }

  method(object, name, ...args) {
    if (typeof object !== "function") expectType("object", "object", object);
    const options = optionsIn(args);
    const slot = options.getter ? "get" : options.setter ? "set" : "value";
    // Reading it first loads a global such as fetch, and only then is that a method.
    const value = slot === "value" ? object[name] : undefined;
    const found = descriptorOf(object, name);
    const original = value ?? found?.[slot];
    if (typeof original !== "function") throw invalidArgValue("methodName", original, "must be a method");
    const putBack = Object.hasOwn(object, name)
      ? () => Object.defineProperty(object, name, found)
      : () => delete object[name];
    const mock = MockFunctionContext.wrap(original, functionsIn(args)[0] ?? original, options, putBack);
    const kept = slot === "value" ? { enumerable: found.enumerable, writable: true } : found;
    Object.defineProperty(object, name, { ...kept, configurable: true, [slot]: mock });
    this.#mocks.push(mock);
    return mock;
  }

  getter(object, name, ...args) {
    return this.method(object, name, ...functionsIn(args), { ...optionsIn(args), getter: true });
  }

  setter(object, name, ...args) {
    return this.method(object, name, ...functionsIn(args), { ...optionsIn(args), setter: true });
  }

  restoreAll() {
    for (const { mock } of this.#mocks.toReversed()) mock.restore();
  }

  reset() {
    this.restoreAll();
    this.#mocks = [];
    this.#timers?.reset();
  }
}
unsupportedMembers(
  MockTracker.prototype,
  "mock",
  ["module"],
  "mock a method of the module, or pass the dependency in",
);

module.exports = { MockTracker };
