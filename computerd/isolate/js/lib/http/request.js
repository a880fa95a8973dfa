// Request.

const { invalidArgType, invalidArgValue, expectType, unsupported } = require("errors");
const { Body, isStream, peek, take, copy, adopt } = require("http/body");
const { Headers, TOKEN } = require("http/headers");
const { URL } = require("url/url");
const { printFields, missingArguments } = require("web-class");

const REDIRECT_MODES = ["follow", "error", "manual"];
// Options that change nothing outside a browser, with their defaults. A Request only reports them.
const HINTS = {
  cache: "default",
  credentials: "same-origin",
  destination: "",
  duplex: "half",
  integrity: "",
  keepalive: false,
  mode: "cors",
  referrer: "about:client",
  referrerPolicy: "",
};

function checkUrl(input) {
  const url = URL.parse(input);
  if (url === null) throw new TypeError(`Failed to parse URL from ${input}`);
  if (url.username || url.password) {
    throw new TypeError("A request's URL cannot include credentials: send an Authorization header");
  }
  return url.href;
}

function checkMethod(method) {
  if (!TOKEN.test(method)) throw new TypeError(`'${method}' is not a valid HTTP method.`);
  if (/^(connect|trace|track)$/i.test(method)) throw new TypeError(`'${method}' HTTP method is unsupported.`);
  return /^(delete|get|head|options|post|put)$/i.test(method) ? method.toUpperCase() : method;
}

/** The signal that the request was given, or null. Reading `signal` would make one. */
let signalOf;

class Request extends Body {
  #url;
  #method;
  #redirect;
  #signal;
  #hints = {};

  static {
    signalOf = (request) => request.#signal;
    for (const name of Object.keys(HINTS)) {
      Object.defineProperty(this.prototype, name, {
        configurable: true,
        get() {
          return this.#hints[name] ?? HINTS[name];
        },
      });
    }
  }

  constructor(input, init = undefined) {
    if (arguments.length < 1) throw missingArguments("input");
    expectType("init", "object", (init ??= {}));
    const base = input instanceof Request ? input : undefined;
    const {
      method = base?.#method ?? "GET",
      headers = base?.headers,
      redirect = base?.#redirect ?? "follow",
      signal = base?.#signal ?? null,
      body = null,
    } = init;
    super(body, new Headers(headers));
    this.#url = base?.#url ?? checkUrl(input);
    this.#method = checkMethod(`${method}`);
    this.#redirect = redirect;
    this.#signal = signal;
    for (const name of Object.keys(HINTS)) this.#hints[name] = init[name] ?? base?.#hints[name];

    if (!REDIRECT_MODES.includes(redirect)) {
      throw invalidArgValue("init.redirect", redirect, `must be one of ${REDIRECT_MODES.join(", ")}`);
    }
    if (signal !== null && typeof signal.addEventListener !== "function") {
      throw invalidArgType("init.signal", "AbortSignal", signal);
    }
    // Ignoring either would skip a check or a proxy that the caller counts on.
    for (const name of ["integrity", "dispatcher"])
      if (init[name]) throw unsupported(`The ${name} option of fetch`);
    const content = peek(body === null && base ? base : this);
    if (content !== null && (this.#method === "GET" || this.#method === "HEAD")) {
      throw new TypeError("Request with GET/HEAD method cannot have body.");
    }
    if (body !== null && isStream(content) && init.duplex !== "half") {
      throw new TypeError('RequestInit: duplex option is required when sending a body. Add duplex: "half"');
    }
    if (body === null && base) adopt(this, take(base));
  }

  get url() {
    return this.#url;
  }

  get method() {
    return this.#method;
  }

  get redirect() {
    return this.#redirect;
  }

  get signal() {
    return (this.#signal ??= new (require("abort").AbortController)().signal);
  }

  clone() {
    const clone = new Request(this.#url, this.#settings());
    adopt(clone, copy(this));
    return clone;
  }

  #settings() {
    const { method, headers, redirect } = this;
    return { ...this.#hints, method, headers, redirect, signal: this.#signal };
  }
}

printFields(Request, ["method", "url", "headers", "redirect", "bodyUsed"]);

module.exports = { Request, signalOf };
