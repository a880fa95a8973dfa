// Timers keep their callbacks here. Python keeps their order, and decides when each fires.
const { now } = require("core/nondeterminism");

const { apply } = Reflect;
const MAX_DELAY = 2 ** 31 - 1;
const pending = { __proto__: null };
let lastId = 0;
let fire;

class Timeout {
  #id = ++lastId;
  #callback;
  #args;
  #delay;
  #repeats;
  #referenced = true;
  #cleared = false;

  constructor(callback, args, delay, repeats) {
    if (typeof callback !== "function") throw require("errors").invalidArgType("callback", "function", callback);
    this.#callback = callback;
    this.#args = args;
    this.#delay = delay;
    this.#repeats = repeats;
    this.refresh();
  }

  static {
    fire = (id) => {
      const timer = pending[id];
      if (timer.#repeats) timer.refresh();
      else delete pending[id];
      apply(timer.#callback, timer, timer.#args);
    };
  }

  refresh() {
    if (!this.#cleared) {
      pending[this.#id] = this;
      engine.setTimer(this.#id, now() + this.#delay);
    }
    return this;
  }

  close() {
    this.#cleared = true;
    delete pending[this.#id];
    engine.clearTimer(this.#id);
    return this;
  }

  // No timer holds a cell open, so these only remember what they were told.
  ref() {
    this.#referenced = true;
    return this;
  }

  unref() {
    this.#referenced = false;
    return this;
  }

  hasRef() {
    return this.#referenced;
  }

  [Symbol.toPrimitive]() {
    return this.#id;
  }

  get [Symbol.toStringTag]() {
    return "Timeout";
  }
}

function milliseconds(delay) {
  const number = Number(delay);
  return number >= 1 && number <= MAX_DELAY ? Math.trunc(number) : 1;
}

function clearTimeout(timer) {
  if (timer instanceof Timeout) timer.close();
  else if (typeof timer === "number" || typeof timer === "string") pending[timer]?.close();
}

module.exports = {
  fire,
  api: {
    setTimeout: (callback, delay, ...args) => new Timeout(callback, args, milliseconds(delay), false),
    setInterval: (callback, delay, ...args) => new Timeout(callback, args, milliseconds(delay), true),
    setImmediate: (callback, ...args) => new Timeout(callback, args, 0, false),
    clearTimeout,
    clearInterval: (timer) => clearTimeout(timer),
    clearImmediate: (timer) => clearTimeout(timer),
  },
};
