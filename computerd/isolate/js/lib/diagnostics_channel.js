// node:diagnostics_channel. The guest's own modules publish nothing.

const { deliver } = require("callbacks");
const { expectType, invalidArgType } = require("errors");

const TRACE_EVENTS = ["start", "end", "asyncStart", "asyncEnd", "error"];
const channels = new Map();

class Channel {
  #subscribers = []; // replaced, never changed, so one may leave while a message goes round
  #stores = new Map();

  constructor(name) {
    this.name = name;
    channels.set(name, this);
  }

  get hasSubscribers() {
    return this.#subscribers.length > 0 || this.#stores.size > 0;
  }

  subscribe(subscriber) {
    expectType("subscription", "function", subscriber);
    this.#subscribers = [...this.#subscribers, subscriber];
  }

  unsubscribe(subscriber) {
    const index = this.#subscribers.indexOf(subscriber);
    if (index >= 0) this.#subscribers = this.#subscribers.toSpliced(index, 1);
    return index >= 0;
  }

  publish(message) {
    for (const subscriber of this.#subscribers) deliver(subscriber, message, this.name);
  }

  bindStore(storage, transform = (message) => message) {
    this.#stores.set(storage, transform);
  }

  unbindStore(storage) {
    return this.#stores.delete(storage);
  }

  runStores(message, callback, receiver, ...args) {
    let run = () => {
      this.publish(message);
      return Reflect.apply(callback, receiver, args);
    };
    for (const [storage, transform] of this.#stores) {
      const inner = run;
      run = () => storage.run(transform(message), inner);
    }
    return run();
  }
}

function channel(name) {
  if (typeof name !== "string" && typeof name !== "symbol")
    throw invalidArgType("channel", ["string", "symbol"], name);
  return channels.get(name) ?? new Channel(name);
}

class TracingChannel {
  constructor(source) {
    if (typeof source !== "string") expectType("nameOrChannels", "object", source);
    for (const event of TRACE_EVENTS) {
      this[event] = typeof source === "string" ? channel(`tracing:${source}:${event}`) : source[event];
    }
  }

  get hasSubscribers() {
    return TRACE_EVENTS.some((event) => this[event].hasSubscribers);
  }

  subscribe(handlers) {
    for (const event of TRACE_EVENTS) if (handlers[event]) this[event].subscribe(handlers[event]);
  }

  unsubscribe(handlers) {
    const given = TRACE_EVENTS.filter((event) => handlers[event]);
    return given.map((event) => this[event].unsubscribe(handlers[event])).every(Boolean);
  }

  #fail(context, error) {
    context.error = error;
    this.error.publish(context);
  }

  #trace(context, run) {
    return this.start.runStores(context, () => {
      try {
        return run();
      } catch (error) {
        this.#fail(context, error);
        throw error;
      } finally {
        this.end.publish(context);
      }
    });
  }

  traceSync(traced, context = {}, receiver, ...args) {
    if (!this.hasSubscribers) return Reflect.apply(traced, receiver, args);
    return this.#trace(context, () => (context.result = Reflect.apply(traced, receiver, args)));
  }

  tracePromise(traced, context = {}, receiver, ...args) {
    if (!this.hasSubscribers) return Reflect.apply(traced, receiver, args);
    const settle = async (promise) => {
      try {
        return (context.result = await promise);
      } catch (error) {
        this.#fail(context, error);
        throw error;
      } finally {
        this.asyncStart.publish(context);
        this.asyncEnd.publish(context);
      }
    };
    return this.#trace(context, () => settle(Reflect.apply(traced, receiver, args)));
  }

  traceCallback(traced, position = -1, context = {}, receiver, ...args) {
    if (!this.hasSubscribers) return Reflect.apply(traced, receiver, args);
    const callback = args.at(position);
    expectType("callback", "function", callback);
    const tracing = this;
    function answer(...results) {
      if (results[0]) tracing.#fail(context, results[0]);
      else context.result = results[1];
      try {
        return tracing.asyncStart.runStores(context, callback, this, ...results);
      } finally {
        tracing.asyncEnd.publish(context);
      }
    }
    return this.#trace(context, () => Reflect.apply(traced, receiver, args.with(position, answer)));
  }
}

module.exports = {
  Channel,
  channel,
  hasSubscribers: (name) => channels.get(name)?.hasSubscribers ?? false,
  subscribe: (name, subscriber) => channel(name).subscribe(subscriber),
  tracingChannel: (source) => new TracingChannel(source),
  unsubscribe: (name, subscriber) => channel(name).unsubscribe(subscriber),
};
