// http.ClientRequest. It gathers its body, and on end() makes the one recorded call that fetch makes.

const { Buffer } = require("buffer");
const { abortError, nodeError } = require("errors");
const EventEmitter = require("events");
const { received } = require("http-client/incoming");
const { OutgoingMessage, validateHeaderName } = require("http-client/outgoing");
const { readArguments, targetOf } = require("http-client/target");
const { nextTick } = require("process");

const { clearTimeout, setTimeout } = host.timers;

// Packages tune the socket and watch it for timeouts. No bytes pass through this one.
function standInSocket(request) {
  const socket = Object.assign(new EventEmitter(), {
    connecting: false,
    destroyed: false,
    readable: true,
    writable: true,
  });
  for (const name of ["pause", "ref", "resume", "setKeepAlive", "setNoDelay", "unref"])
    socket[name] = () => socket;
  return Object.assign(socket, {
    encrypted: request.protocol === "https:" || undefined,
    setTimeout: (delay, callback) => (request.setTimeout(delay, callback), socket),
    destroy: (error) => (request.destroy(error), socket),
  });
}

function pairsOf(headers) {
  if (!Array.isArray(headers)) return Object.entries(headers ?? {});
  return headers.flat().flatMap((name, i, all) => (i % 2 === 0 ? [[name, all[i + 1]]] : []));
}

class ClientRequest extends OutgoingMessage {
  #origin;
  #chunks = [];
  #call;
  #timer;
  aborted = false;
  reusedSocket = false;
  res = null;

  constructor(...args) {
    super({ autoDestroy: false });
    const [options, callback] = readArguments(args);
    const { origin, ...target } = targetOf(options, options._defaultAgent?.protocol ?? "http:");
    const method = options.method || "GET";
    validateHeaderName(method, "Method");
    Object.assign(this, target, {
      method: method.toUpperCase(),
      agent: options.agent ?? options._defaultAgent,
    });
    this.#origin = origin;
    this.socket = this.connection = standInSocket(this);
    for (const [name, value] of pairsOf(options.headers)) this.appendHeader(name, value);
    if (!this.hasHeader("host")) this.setHeader("Host", origin.slice(origin.indexOf("//") + 2));
    if (options.auth && !this.hasHeader("authorization")) {
      this.setHeader("Authorization", `Basic ${Buffer.from(options.auth).toString("base64")}`);
    }
    if (callback) this.once("response", callback);
    if (options.timeout) this.setTimeout(options.timeout);
    if (options.signal) this.#obey(options.signal);
    nextTick(() => this.destroyed || this.emit("socket", this.socket));
  }

  #obey(signal) {
    const abort = () => this.destroy(abortError(signal));
    if (signal.aborted) return void abort();
    signal.addEventListener("abort", abort, { once: true });
    this.once("close", () => signal.removeEventListener("abort", abort));
  }

  // The answer arrives whole, so this bounds the whole wait.
  setTimeout(delay, callback) {
    if (callback) this.once("timeout", callback);
    clearTimeout(this.#timer);
    if (delay > 0 && !this.res && !this.destroyed) {
      this.#timer = setTimeout(() => [this.socket, this].forEach((each) => each.emit("timeout")), delay);
    }
    return this;
  }

  setNoDelay() {}

  setSocketKeepAlive() {}

  abort() {
    if (!this.aborted) nextTick(() => this.emit("abort"));
    this.aborted = true;
    this.destroy();
  }

  _write(chunk, _encoding, done) {
    this.flushHeaders();
    this.#chunks.push(Buffer.from(chunk));
    done();
  }

  _final(done) {
    this.flushHeaders();
    const headers = Object.entries({ "accept-encoding": "identity", ...this.getHeaders() }).flatMap(
      ([name, value]) =>
        name === "cookie"
          ? [[name, [value].flat().join("; ")]]
          : [value].flat().map((each) => [name, `${each}`]),
    );
    const bytes = Buffer.concat(this.#chunks.splice(0));
    const request = { url: this.#origin + this.path, method: this.method, headers, redirect: "manual" };
    this.#call = host.call("fetch.request", [{ ...request, body: bytes.length > 0 ? bytes : null }]);
    this.#call
      .then(
        (answer) => this.#respond(answer),
        (error) => this.destroy(error),
      )
      .catch(host.reportUncaught);
    done();
  }

  #respond(answer) {
    this.#call = undefined;
    if (this.destroyed) return;
    clearTimeout(this.#timer);
    this.res = Object.assign(received(this.socket, answer), { req: this });
    this.res.once("close", () => this.destroy());
    if (!this.emit("response", this.res)) this.res.resume();
  }

  _destroy(error, done) {
    clearTimeout(this.#timer);
    // Otherwise the cell would wait for an answer that nobody wants.
    if (this.#call) host.cancel(this.#call);
    this.socket.destroyed = true;
    if (this.res && !this.res.destroyed) {
      // A reader that is cut off must hear of it, but as in Node, nobody has to listen.
      const reason = error ?? nodeError(Error, "ECONNRESET", "aborted");
      this.res.destroy(this.res.listenerCount("error") > 0 ? reason : undefined);
    }
    done(error ?? (this.res ? null : nodeError(Error, "ECONNRESET", "socket hang up")));
  }
}

module.exports = { ClientRequest };
