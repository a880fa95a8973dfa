// The `t` that a test is given.

const { expectType } = require("errors");

const ASSERTIONS = `deepEqual deepStrictEqual doesNotMatch doesNotReject doesNotThrow equal fail ifError match
  notDeepEqual notDeepStrictEqual notEqual notStrictEqual ok rejects strictEqual throws`.split(/\s+/);

class TestContext {
  #test;
  #mock;
  #controller;

  constructor(test) {
    this.#test = test;
    this.test = (...args) => test.add("test", args);
    for (const name of require("test/tree").HOOKS) this[name] = (hook) => test.addHook(name, hook);
    test.releases.push(
      () => this.#mock?.reset(),
      () => this.#controller?.abort(),
    );
  }

  get name() {
    return this.#test.name;
  }

  get fullName() {
    return this.#test.fullName;
  }

  get mock() {
    return (this.#mock ??= new (require("test/mock").MockTracker)());
  }

  get signal() {
    return (this.#controller ??= new (require("abort").AbortController)()).signal;
  }

  // These count towards the plan.
  get assert() {
    const counted =
      (name) =>
      (...args) => {
        this.#test.assertions++;
        return require("assert")[name](...args);
      };
    return Object.fromEntries(ASSERTIONS.map((name) => [name, counted(name)]));
  }

  plan(count) {
    expectType("count", "number", count);
    this.#test.planned = count;
  }

  diagnostic(message) {
    this.#test.notes.push(`${message}`);
  }

  skip(reason) {
    this.#test.skip = reason || true;
  }

  todo(reason) {
    this.#test.todo = reason || true;
  }

  // As in Node without --test-only, every test runs.
  runOnly() {}
}

module.exports = { TestContext };
