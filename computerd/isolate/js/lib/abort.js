// AbortController and AbortSignal.

const { checkInteger } = require("checks");
const { invalidArgType } = require("errors");
const { EventTarget, trustedEvent } = require("event-target");
const { illegalConstructor, printFields } = require("web-class");

const MAX_DELAY = 2 ** 32 - 1;
const MAX_TIMER_DELAY = 2 ** 31 - 1;
const INTERNAL = Symbol("made by this library");

let abortSignal;

class AbortSignal extends EventTarget {
  #aborted = false;
  #reason;
  #handler = null;
  #callHandler = (event) => this.#handler.call(this, event);
  // The links that AbortSignal.any makes.
  #sources = [];
  #followers = new Set();

  static {
    // All followers are marked before any listener runs, so listeners see one consistent state.
    abortSignal = (first, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (first.#aborted) return;
      const signals = new Set([first]);
      for (const signal of signals) {
        signal.#aborted = true;
        signal.#reason = reason;
        for (const source of signal.#sources.splice(0)) source.#followers.delete(signal);
        for (const follower of signal.#followers) signals.add(follower);
      }
      for (const signal of signals) signal.dispatchEvent(trustedEvent("abort"));
    };
  }

  constructor(key) {
    if (key !== INTERNAL) throw illegalConstructor();
    super();
  }

  static abort(reason) {
    const signal = new AbortSignal(INTERNAL);
    abortSignal(signal, reason);
    return signal;
  }

  static timeout(delay) {
    checkInteger(delay, "delay", 0, MAX_DELAY);
    const signal = new AbortSignal(INTERNAL);
    const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
    host.timers.setTimeout(() => abortSignal(signal, reason), Math.min(delay, MAX_TIMER_DELAY));
    return signal;
  }

  static any(signals) {
    if (typeof signals?.[Symbol.iterator] !== "function") throw invalidArgType("signals", "Array", signals);
    const sources = [...signals];
    sources.forEach((source, i) => {
      if (!(source instanceof AbortSignal)) throw invalidArgType(`signals[${i}]`, "AbortSignal", source);
    });
    const aborted = sources.find((source) => source.#aborted);
    if (aborted) return AbortSignal.abort(aborted.#reason);
    const signal = new AbortSignal(INTERNAL);
    signal.#sources = sources;
    for (const source of sources) source.#followers.add(signal);
    return signal;
  }

  get aborted() {
    return this.#aborted;
  }

  get reason() {
    return this.#reason;
  }

  get onabort() {
    return this.#handler;
  }

  set onabort(handler) {
    this.#handler = typeof handler === "function" ? handler : null;
    if (this.#handler === null) this.removeEventListener("abort", this.#callHandler);
    else this.addEventListener("abort", this.#callHandler);
  }

  throwIfAborted() {
    if (this.#aborted) throw this.#reason;
  }
}

class AbortController {
  #signal = new AbortSignal(INTERNAL);

  get signal() {
    return this.#signal;
  }

  abort(reason) {
    abortSignal(this.#signal, reason);
  }
}

printFields(AbortSignal, ["aborted"]);
printFields(AbortController, ["signal"]);

module.exports = { AbortController, AbortSignal };
