// Event, CustomEvent and EventTarget. Targets have no parents, so an event has one stop.

const { deliver } = require("callbacks");
const { checkSignalOption } = require("checks");
const { invalidArgType, nodeError } = require("errors");
const { missingArguments, printFields } = require("web-class");

const PHASES = { NONE: 0, CAPTURING_PHASE: 1, AT_TARGET: 2, BUBBLING_PHASE: 3 };

let stateOf;
let listenersOf;

class Event {
  #state;

  static {
    stateOf = (event) => (Object(event) === event && #state in event ? event.#state : undefined);
  }

  constructor(type, options) {
    if (arguments.length === 0) throw missingArguments("type");
    if (options !== undefined && typeof options !== "object")
      throw invalidArgType("options", "object", options);
    this.#state = {
      type: `${type}`,
      bubbles: Boolean(options?.bubbles),
      cancelable: Boolean(options?.cancelable),
      composed: Boolean(options?.composed),
      timeStamp: host.performance.now(),
      isTrusted: false,
      defaultPrevented: false,
      target: null,
      currentTarget: null,
      cancelBubble: false,
      isStopped: false,
      isPassive: false,
    };
  }

  get srcElement() {
    return this.target;
  }

  get returnValue() {
    return !this.defaultPrevented;
  }

  get eventPhase() {
    return this.currentTarget === null ? PHASES.NONE : PHASES.AT_TARGET;
  }

  get cancelBubble() {
    return this.#state.cancelBubble;
  }

  set cancelBubble(value) {
    if (value) this.stopPropagation();
  }

  composedPath() {
    return this.currentTarget === null ? [] : [this.currentTarget];
  }

  preventDefault() {
    if (this.#state.cancelable && !this.#state.isPassive) this.#state.defaultPrevented = true;
  }

  stopPropagation() {
    this.#state.cancelBubble = true;
  }

  stopImmediatePropagation() {
    this.#state.cancelBubble = this.#state.isStopped = true;
  }
}

const READ_ONLY =
  "type bubbles cancelable composed timeStamp isTrusted defaultPrevented target currentTarget";
for (const name of READ_ONLY.split(" ")) {
  Object.defineProperty(Event.prototype, name, {
    get() {
      return stateOf(this)?.[name];
    },
    configurable: true,
  });
}
Object.assign(Event, PHASES);

class CustomEvent extends Event {
  #detail;

  constructor(...args) {
    super(...args);
    this.#detail = args[1]?.detail ?? null;
  }

  get detail() {
    return this.#detail;
  }
}

function invoke(callback, target, event) {
  if (typeof callback === "function") callback.call(target, event);
  else callback.handleEvent?.(event);
}

const capturesIn = (options) => (typeof options === "boolean" ? options : Boolean(options?.capture));

class EventTarget {
  // type -> { all: registrations in order, byCallback: [Map when not capturing, Map when capturing] }
  #types = new Map();

  static {
    listenersOf = (target, type) => [...(target.#types.get(type)?.all ?? [])].map(({ callback }) => callback);
  }

  addEventListener(type, callback, options) {
    if (arguments.length < 2) throw missingArguments("type", "listener");
    if (callback === null || callback === undefined) return;
    if (Object(callback) !== callback) throw invalidArgType("listener", "EventListener", callback);
    const { once, passive, signal } = options ?? {};
    checkSignalOption(signal);
    if (signal?.aborted) return;

    type = `${type}`;
    if (!this.#types.has(type)) this.#types.set(type, { all: new Set(), byCallback: [new Map(), new Map()] });
    const { all, byCallback } = this.#types.get(type);
    const known = byCallback[Number(capturesIn(options))];
    if (known.has(callback)) return;
    const remove = () => {
      known.delete(callback);
      all.delete(registration);
      if (all.size === 0) this.#types.delete(type);
      signal?.removeEventListener("abort", remove);
    };
    const registration = { callback, once, passive, remove };
    known.set(callback, registration);
    all.add(registration);
    signal?.addEventListener("abort", remove);
  }

  removeEventListener(type, callback, options) {
    if (arguments.length < 2) throw missingArguments("type", "listener");
    this.#types.get(`${type}`)?.byCallback[Number(capturesIn(options))].get(callback)?.remove();
  }

  dispatchEvent(event) {
    const state = stateOf(event);
    if (state === undefined) throw invalidArgType("event", "Event", event);
    if (state.currentTarget !== null) {
      throw nodeError(Error, "ERR_EVENT_RECURSION", `The event "${state.type}" is already being dispatched`);
    }
    const all = this.#types.get(state.type)?.all ?? new Set();
    state.target = state.currentTarget = this;
    for (const registration of [...all]) {
      if (state.isStopped) break;
      if (!all.has(registration)) continue;
      if (registration.once) registration.remove();
      state.isPassive = Boolean(registration.passive);
      deliver(invoke, registration.callback, this, event);
    }
    state.currentTarget = null;
    state.cancelBubble = state.isStopped = state.isPassive = false;
    return !state.defaultPrevented;
  }
}

// An event that the platform fires, not the user.
function trustedEvent(type) {
  const event = new Event(type);
  stateOf(event).isTrusted = true;
  return event;
}

printFields(Event, ["type", "defaultPrevented", "cancelable", "timeStamp"]);
printFields(CustomEvent, ["type", "defaultPrevented", "cancelable", "timeStamp"]);
Object.defineProperty(EventTarget.prototype, Symbol.toStringTag, {
  value: "EventTarget",
  configurable: true,
});

module.exports = { CustomEvent, Event, EventTarget, listenersOf, trustedEvent };
