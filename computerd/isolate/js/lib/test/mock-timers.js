// mock.timers: timers and a Date that move only when the test says so.

const { invalidArgValue, nodeError } = require("errors");

const APIS = ["setTimeout", "setInterval", "setImmediate", "Date"];

function dateAt(now) {
  return new Proxy(Date, {
    apply: () => new Date(now()).toString(),
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length > 0 ? args : [now()], newTarget),
    get: (target, name) => (name === "now" ? now : target[name]),
  });
}

class MockTimers {
  #now = 0;
  #pending = new Set();
  #replaced; // [holder, name, what it held], while enabled

  enable(options = {}) {
    if (this.#replaced)
      throw nodeError(Error, "ERR_INVALID_STATE", "Invalid state: MockTimers is already enabled!");
    const { apis = APIS, now = 0 } = Array.isArray(options) ? { apis: options } : options;
    const unknown = apis.find((name) => !APIS.includes(name));
    if (unknown) throw invalidArgValue("options.apis", unknown, `must be among ${APIS.join(", ")}`);
    this.#now = Number(now);
    this.#replaced = [];
    for (const name of apis) {
      if (name === "Date")
        this.#replace(
          globalThis,
          name,
          dateAt(() => this.#now),
        );
      else this.#replaceTimer(name);
    }
  }

  #replace(holder, name, value) {
    this.#replaced.push([holder, name, holder[name]]);
    holder[name] = value;
  }

  #replaceTimer(name) {
    const set = (callback, ...args) => {
      const delay = name === "setImmediate" ? 0 : Math.max(Number(args.shift()) || 0, 0);
      const period = name === "setInterval" ? Math.max(delay, 1) : undefined;
      const timer = { due: this.#now + delay, period, run: () => callback(...args), hasRef: () => true };
      timer.ref = timer.unref = () => timer;
      this.#pending.add(timer);
      return timer;
    };
    const clear = (timer) => void (this.#pending.delete(timer) || host.timers.clearTimeout(timer));
    for (const holder of [globalThis, require("timers")]) {
      this.#replace(holder, name, set);
      this.#replace(holder, name.replace("set", "clear"), clear);
    }
    if (name !== "setTimeout") return;
    this.#replace(
      require("timers/promises"),
      name,
      (delay, value) => new Promise((resolve) => set(resolve, delay, value)),
    );
  }

  #expectEnabled() {
    if (!this.#replaced)
      throw nodeError(Error, "ERR_INVALID_STATE", "Invalid state: call mock.timers.enable() first");
  }

  #earliest() {
    return [...this.#pending].reduce((first, timer) => (first?.due <= timer.due ? first : timer), undefined);
  }

  tick(milliseconds = 1) {
    this.#expectEnabled();
    this.#now += milliseconds;
    for (let timer; (timer = this.#earliest())?.due <= this.#now;) {
      if (timer.period) timer.due += timer.period;
      else this.#pending.delete(timer);
      timer.run();
    }
  }

  runAll() {
    this.tick([...this.#pending].reduce((latest, { due }) => Math.max(latest, due), this.#now) - this.#now);
  }

  setTime(now) {
    this.#expectEnabled();
    this.#now = now;
  }

  reset() {
    for (const [holder, name, original] of this.#replaced ?? []) holder[name] = original;
    this.#replaced = undefined;
    this.#pending.clear();
  }
}

module.exports = { MockTimers };
