// MessageChannel, within one session. A message is a clone, and arrives on a later turn.

const { deliver } = require("callbacks");
const { nodeError } = require("errors");
const { Event, EventTarget } = require("event-target");

const { setImmediate } = host.timers;
const INTERNAL = Symbol("internal");

let entangle;
let receiveMessageOnPort;

class MessageEvent extends Event {
  constructor(type, init = undefined) {
    super(type, init);
    const { data = null, origin = "", lastEventId = "", source = null, ports = [] } = init ?? {};
    Object.assign(this, { data, origin, lastEventId, source, ports: [...ports] });
  }
}

class MessagePort extends EventTarget {
  #other;
  #queue = [];
  #isStarted = false;
  #onmessage = null;
  #emitter = new (require("events"))(); // Node's ports also have on(), whose listeners get the bare value

  static {
    entangle = (first, second) => ([first.#other, second.#other] = [second, first]);
    receiveMessageOnPort = (port) => (port.#queue.length > 0 ? { message: port.#queue.shift() } : undefined);
  }

  constructor(key) {
    if (key !== INTERNAL) throw nodeError(TypeError, "ERR_CONSTRUCT_CALL_INVALID", "Illegal constructor");
    super();
    super.addEventListener("message", (event) => this.#onmessage?.(event));
  }

  get onmessage() {
    return this.#onmessage;
  }

  set onmessage(listener) {
    this.#onmessage = typeof listener === "function" ? listener : null;
    if (this.#onmessage) this.start();
  }

  addEventListener(type, ...rest) {
    super.addEventListener(type, ...rest);
    if (type === "message") this.start();
  }

  #listen(method, type, listener) {
    this.#emitter[method](type, listener);
    if (type === "message") this.start();
    return this;
  }

  on(type, listener) {
    return this.#listen("on", type, listener);
  }

  once(type, listener) {
    return this.#listen("once", type, listener);
  }

  off(type, listener) {
    this.#emitter.off(type, listener);
    return this;
  }

  removeListener(type, listener) {
    return this.off(type, listener);
  }

  postMessage(value, transfer = undefined) {
    const options = Array.isArray(transfer) ? { transfer } : transfer;
    const message = require("structured-clone").structuredClone(value, options);
    this.#other?.#queue.push(message);
    if (this.#other?.#isStarted) this.#other.#deliverLater();
  }

  #deliver() {
    for (const data of this.#queue.splice(0)) {
      this.dispatchEvent(new MessageEvent("message", { data }));
      deliver(() => this.#emitter.emit("message", data));
    }
  }

  #deliverLater() {
    setImmediate(() => this.#deliver());
  }

  start() {
    this.#isStarted = true;
    if (this.#queue.length > 0) this.#deliverLater();
  }

  close() {
    for (const port of this.#other ? [this, this.#other] : []) {
      port.#other = undefined;
      setImmediate(() => {
        if (port.#isStarted) port.#deliver();
        port.dispatchEvent(new Event("close"));
        port.#emitter.emit("close");
      });
    }
  }

  // No port holds a cell open.
  ref() {}

  unref() {}
}

class MessageChannel {
  port1 = new MessagePort(INTERNAL);
  port2 = new MessagePort(INTERNAL);

  constructor() {
    entangle(this.port1, this.port2);
  }
}

module.exports = { MessageChannel, MessageEvent, MessagePort, receiveMessageOnPort };
