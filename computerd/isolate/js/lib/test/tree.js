// A test or a suite, and the order in which its hooks, its body and its children run.

const { expectType } = require("errors");

const HOOKS = ["before", "after", "beforeEach", "afterEach"];
const { clearTimeout, setTimeout } = host.timers;

// The test or suite whose body is running, to which a plain test() or hook belongs.
let declaring;

function readArguments(args) {
  const body = args.find((each) => typeof each === "function");
  const options = args.find((each) => typeof each === "object" && each !== null) ?? {};
  return { name: (typeof args[0] === "string" ? args[0] : body?.name) || "<anonymous>", options, body };
}

// A function with a second parameter says through it that it has ended.
function invoke(body, context) {
  if (body.length < 2) return body.call(context, context);
  return new Promise((resolve, reject) => {
    const result = body.call(context, context, (error) => (error ? reject(error) : resolve()));
    if (result instanceof Promise)
      result.then(() => reject(new Error("passed a callback but also returned a Promise")), reject);
  });
}

class Test {
  errors = [];
  notes = [];
  releases = []; // of what its context handed out
  failedChildren = 0;
  hasEnded = false;
  assertions = 0;
  planned;
  #hooks = Object.fromEntries(HOOKS.map((name) => [name, []]));
  #body;
  #timeout;
  #context;
  #start = Promise.withResolvers();
  #queue = this.#start.promise; // settles when every child so far has ended
  #running; // the child whose turn it is
  #interrupt;
  #setUpFailed = false;

  static root(report) {
    const root = new Test(undefined, "suite", { name: "<root>", options: {} }, report);
    root.#start.resolve();
    return root;
  }

  constructor(parent, kind, { name, options, body }, report = parent.report) {
    Object.assign(this, {
      parent,
      kind,
      name,
      report,
      skip: options.skip,
      todo: options.todo || parent?.todo,
    });
    this.depth = parent ? parent.depth + 1 : -1;
    this.#body = body;
    this.#timeout = options.timeout ?? parent?.#timeout;
    this.planned = options.plan;
  }

  get context() {
    return (this.#context ??= new (require("test/context").TestContext)(this));
  }

  get fullName() {
    return this.depth > 0 ? `${this.parent.fullName} > ${this.name}` : this.name;
  }

  get hasFailed() {
    return this.errors.length > 0 || this.failedChildren > 0;
  }

  addHook(name, hook) {
    expectType("fn", "function", hook);
    this.#hooks[name].push(hook);
  }

  add(kind, args, overrides) {
    const declared = readArguments(args);
    if (this.hasEnded)
      throw new Error(`The test '${declared.name}' was declared after '${this.name}' had ended`);
    const child = new Test(this, kind, { ...declared, options: { ...declared.options, ...overrides } });
    if (kind === "suite") child.#collect();
    this.assertions++;
    this.report.unfinished++;
    this.#queue = this.#queue.then(() => this.#runChild(child));
    // The children of a suite start only after its body, which therefore cannot wait for them.
    return this.kind === "suite" && this.parent ? Promise.resolve() : this.#queue;
  }

  // Fails the innermost running test with an error that nobody caught.
  interrupt(error) {
    if (this.#running) this.#running.interrupt(error);
    else this.#interrupt?.(error);
  }

  async finish() {
    this.#start.resolve();
    await this.#drain();
    await this.#setUp();
    await this.#runHooks(this.#hooks.after);
    if (!this.parent && this.errors.length > 0) this.report.add(this);
  }

  async #drain() {
    for (let awaited; awaited !== this.#queue;) await (awaited = this.#queue);
  }

  #declare(run) {
    const outer = declaring;
    declaring = this;
    try {
      return run();
    } finally {
      declaring = outer;
    }
  }

  // An async body waits for its turn. Only then is it clear that what is declared after an await is its own.
  #collect() {
    if (this.skip || !this.#body || require("util/types").isAsyncFunction(this.#body)) return;
    const body = this.#body;
    this.#body = undefined;
    try {
      this.#declare(() => body.call(this.context, this.context));
    } catch (error) {
      this.errors.push(error);
    }
  }

  async #attempt(run) {
    const { promise, resolve, reject } = Promise.withResolvers();
    const isTimed = this.#timeout < 2 ** 31;
    const timer =
      isTimed &&
      setTimeout(() => reject(new Error(`test timed out after ${this.#timeout}ms`)), this.#timeout);
    this.#interrupt = reject;
    try {
      Promise.resolve(run()).then(resolve, reject);
      await promise;
    } catch (error) {
      this.errors.push(error);
    }
    this.#interrupt = undefined;
    clearTimeout(timer);
  }

  async #runHooks(hooks) {
    for (const hook of hooks) await this.#attempt(() => invoke(hook, this.context));
  }

  async #setUp() {
    const known = this.errors.length;
    await this.#runHooks(this.#hooks.before.splice(0));
    this.#setUpFailed ||= this.errors.length > known;
  }

  #inherited(name) {
    const [outer, own] = [this.parent?.#inherited(name) ?? [], this.#hooks[name]];
    return name === "beforeEach" ? [...outer, ...own] : [...own, ...outer];
  }

  async #runChild(child) {
    await this.#setUp();
    this.#running = child;
    if (this.#setUpFailed) child.errors.push(`It did not run: a before hook of '${this.name}' failed`);
    else if (!child.skip) await (child.kind === "suite" ? child.#runSuite() : child.#runTest());
    this.#running = undefined;
    child.hasEnded = true;
    this.report.unfinished--;
    if (child.hasFailed && !child.todo) this.failedChildren++;
    this.report.add(child);
  }

  async #runSuite() {
    if (this.#body) {
      declaring = this;
      await this.#attempt(() => this.#body.call(this.context, this.context));
      declaring = undefined;
    }
    await this.finish();
  }

  async #runTest() {
    this.#start.resolve();
    await this.#runHooks(this.parent.#inherited("beforeEach"));
    if (this.#body && !this.hasFailed)
      await this.#attempt(() => this.#declare(() => invoke(this.#body, this.context)));
    if (this.planned !== undefined && !this.hasFailed && this.planned !== this.assertions) {
      this.errors.push(`plan expected ${this.planned} assertions but received ${this.assertions}`);
    }
    await this.#drain();
    await this.#runHooks(this.parent.#inherited("afterEach"));
    await this.finish();
    for (const release of this.releases) release();
  }
}

module.exports = { HOOKS, Test, declaring: () => declaring };
