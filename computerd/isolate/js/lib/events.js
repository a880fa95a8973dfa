// node:events

const { checkSignal, checkSignalOption } = require("checks");
const { abortError, expectType, invalidArgType, nodeError, outOfRange, unsupportedMembers } = require("errors");

const errorMonitor = Symbol("events.errorMonitor");
const captureRejectionSymbol = Symbol.for("nodejs.rejection");
const capturing = new WeakSet();
const warnedLists = new WeakSet();

// Not a class: older packages call it as `EventEmitter.call(this)`, or only copy its prototype.
function EventEmitter(options) {
  tableOf(this);
  if (options?.captureRejections ?? EventEmitter.captureRejections) capturing.add(this);
}

// Event name -> listeners. Made on demand, and never shared with a prototype that is itself an emitter.
function tableOf(emitter) {
  if (!Object.hasOwn(emitter, "_events") || !emitter._events) emitter._events = Object.create(null);
  return emitter._events;
}

const listOf = (emitter, name) => emitter._events?.[name] ?? [];
const unwrapped = (listener) => listener.listener ?? listener;

function warnOfLeak(emitter, name, list) {
  const limit = EventEmitter.prototype.getMaxListeners.call(emitter);
  if (limit === 0 || list.length <= limit || warnedLists.has(list)) return;
  warnedLists.add(list);
  const message =
    `Possible EventEmitter memory leak detected. ${list.length} ${String(name)} listeners added. ` +
    "Use emitter.setMaxListeners() to increase limit";
  require("process").emitWarning(message, "MaxListenersExceededWarning");
}

function add(emitter, name, listener, method) {
  expectType("listener", "function", listener);
  if (tableOf(emitter).newListener) emitter.emit("newListener", name, unwrapped(listener));
  const list = (tableOf(emitter)[name] ??= []);
  list[method](listener);
  warnOfLeak(emitter, name, list);
  return emitter;
}

function onlyOnce(emitter, name, listener) {
  expectType("listener", "function", listener);
  let hasFired = false;
  function wrapper(...args) {
    if (hasFired) return undefined;
    hasFired = true;
    emitter.removeListener(name, wrapper);
    return listener.apply(emitter, args);
  }
  return Object.assign(wrapper, { listener });
}

function unhandled(value) {
  if (value instanceof Error) return value;
  const message = `Unhandled error. (${require("inspect").inspect(value)})`;
  return Object.assign(nodeError(Error, "ERR_UNHANDLED_ERROR", message), { context: value });
}

function captureRejection(emitter, promise, name, args) {
  promise.then(undefined, (error) => {
    if (typeof emitter[captureRejectionSymbol] === "function")
      emitter[captureRejectionSymbol](error, name, ...args);
    else if (name === "error") throw error;
    else emitter.emit("error", error);
  });
}

Object.assign(EventEmitter.prototype, {
  addListener(name, listener) {
    return add(this, name, listener, "push");
  },
  prependListener(name, listener) {
    return add(this, name, listener, "unshift");
  },
  once(name, listener) {
    this.on(name, onlyOnce(this, name, listener));
    return this;
  },
  prependOnceListener(name, listener) {
    this.prependListener(name, onlyOnce(this, name, listener));
    return this;
  },
  removeListener(name, listener) {
    expectType("listener", "function", listener);
    const list = listOf(this, name);
    // A wrapper made by `once` is listed once, and is usually first when it removes itself.
    const isWrapper = listener.listener !== undefined && list[0] === listener;
    const index = isWrapper
      ? 0
      : list.findLastIndex((entry) => entry === listener || entry.listener === listener);
    if (index < 0) return this;
    const removed = index === 0 ? list.shift() : list.splice(index, 1)[0];
    if (list.length === 0) delete this._events[name];
    if (this._events.removeListener) this.emit("removeListener", name, unwrapped(removed));
    return this;
  },
  removeAllListeners(...names) {
    const table = tableOf(this);
    if (names.length === 0)
      names = [...Reflect.ownKeys(table).filter((n) => n !== "removeListener"), "removeListener"];
    else names.length = 1;
    for (const name of names) {
      if (!table.removeListener) delete table[name];
      for (const listener of listOf(this, name).toReversed()) this.removeListener(name, listener);
    }
    return this;
  },
  emit(name, ...args) {
    if (name === "error" && this._events?.[errorMonitor]) this.emit(errorMonitor, ...args);
    const list = this._events?.[name];
    if (list === undefined) {
      if (name === "error") throw unhandled(args[0]);
      return false;
    }
    // A listener may change the list, which must not change who is called.
    const count = list.length;
    const listeners = count === 1 ? list : list.slice();
    for (let i = 0; i < count; i++) {
      const result = listeners[i].apply(this, args);
      if (result !== undefined && typeof result?.then === "function" && capturing.has(this))
        captureRejection(this, result, name, args);
    }
    return true;
  },
  listeners(name) {
    return listOf(this, name).map(unwrapped);
  },
  rawListeners(name) {
    return listOf(this, name).slice();
  },
  listenerCount(name, listener) {
    const list = listOf(this, name);
    return listener
      ? list.filter((entry) => entry === listener || entry.listener === listener).length
      : list.length;
  },
  eventNames() {
    return Reflect.ownKeys(this._events ?? {});
  },
  getMaxListeners() {
    return this._maxListeners ?? EventEmitter.defaultMaxListeners;
  },
  setMaxListeners(limit) {
    expectType("setMaxListeners", "number", limit);
    if (!(limit >= 0)) throw outOfRange("setMaxListeners", ">= 0", limit);
    this._maxListeners = limit;
    return this;
  },
});
EventEmitter.prototype.on = EventEmitter.prototype.addListener;
EventEmitter.prototype.off = EventEmitter.prototype.removeListener;

const isEmitter = (source) => typeof source?.on === "function";

// Listens to an emitter or an EventTarget; returns the function that stops listening.
function subscribe(source, name, listener) {
  if (isEmitter(source)) {
    source.on(name, listener);
    return () => source.removeListener(name, listener);
  }
  if (typeof source?.addEventListener !== "function") throw invalidArgType("emitter", "EventEmitter", source);
  source.addEventListener(name, listener);
  return () => source.removeEventListener(name, listener);
}

// Listens for an event, and for the errors and the abort that end the wait for it.
function watch(source, name, signal, onEvent, onFailure) {
  if (checkSignalOption(signal)?.aborted) throw abortError(signal);
  const stops = [subscribe(source, name, (...args) => onEvent(args))];
  if (name !== "error" && isEmitter(source)) stops.push(subscribe(source, "error", onFailure));
  if (signal) stops.push(subscribe(signal, "abort", () => onFailure(abortError(signal))));
  return stops;
}

const stopAll = (stops) => stops.splice(0).forEach((stop) => stop());

function once(source, name, { signal } = {}) {
  return new Promise((resolve, reject) => {
    const finishing = (settle) => (value) => {
      stopAll(stops);
      settle(value);
    };
    const stops = watch(source, name, signal, finishing(resolve), finishing(reject));
  });
}

function on(source, name, { signal, close = [], highWaterMark = Infinity } = {}) {
  let backlog = [];
  let hasPaused = false;
  let ending = null; // { error } after a failure, {} after a close
  let wake = () => {};
  const end = (how) => {
    stopAll(stops);
    ending ??= how;
    wake();
  };
  const receive = (args) => {
    if (backlog.push(args) > highWaterMark && !hasPaused) {
      hasPaused = true;
      source.pause();
    }
    wake();
  };
  const stops = watch(source, name, signal, receive, (error) => end({ error }));
  for (const closer of close) stops.push(subscribe(source, closer, () => end({})));

  async function* drain() {
    while (backlog.length > 0 || ending === null) {
      if (backlog.length === 0) await new Promise((resolve) => (wake = resolve));
      const batch = backlog;
      backlog = [];
      yield* batch;
      if (hasPaused && backlog.length === 0) {
        hasPaused = false;
        source.resume();
      }
    }
    if ("error" in ending) throw ending.error;
  }
  const iterator = drain();
  // A generator would leave `return` waiting behind a `next` that nothing answers.
  for (const method of ["return", "throw"]) {
    const finish = iterator[method];
    iterator[method] = (value) => {
      end({});
      return finish.call(iterator, value);
    };
  }
  return iterator;
}

function addAbortListener(signal, listener) {
  checkSignal(signal, "signal");
  expectType("listener", "function", listener);
  if (signal.aborted) queueMicrotask(() => listener());
  return { [Symbol.dispose]: subscribe(signal, "abort", listener) };
}

module.exports = Object.assign(EventEmitter, {
  EventEmitter,
  addAbortListener,
  captureRejections: false,
  captureRejectionSymbol,
  defaultMaxListeners: 10,
  errorMonitor,
  getEventListeners: (source, name) =>
    isEmitter(source) ? source.listeners(name) : require("event-target").listenersOf(source, name),
  // An EventTarget has no limit here.
  getMaxListeners: (source) => (isEmitter(source) ? source.getMaxListeners() : Infinity),
  listenerCount: (emitter, name) => emitter.listenerCount(name),
  on,
  once,
  usingDomains: false,
  setMaxListeners(limit = EventEmitter.defaultMaxListeners, ...sources) {
    if (!(limit >= 0)) throw outOfRange("setMaxListeners", ">= 0", limit);
    if (sources.length === 0) EventEmitter.defaultMaxListeners = limit;
    for (const emitter of sources.filter(isEmitter)) emitter.setMaxListeners(limit);
  },
});
unsupportedMembers(EventEmitter, "events", ["EventEmitterAsyncResource", "init"], "extend EventEmitter");
