// http.OutgoingMessage: a writable stream with headers.

const { expectType, nodeError } = require("errors");
const { TOKEN } = require("http/headers");
const { Writable } = require("stream");

function validateHeaderName(name, label = "Header name") {
  if (typeof name === "string" && TOKEN.test(name)) return;
  throw nodeError(TypeError, "ERR_INVALID_HTTP_TOKEN", `${label} must be a valid HTTP token ["${name}"]`);
}

function validateHeaderValue(name, value) {
  if (value === undefined) {
    throw nodeError(
      TypeError,
      "ERR_HTTP_INVALID_HEADER_VALUE",
      `Invalid value "undefined" for header "${name}"`,
    );
  }
  if (/[^\t -~\x80-\xff]/.test(value)) {
    throw nodeError(TypeError, "ERR_INVALID_CHAR", `Invalid character in header content ["${name}"]`);
  }
}

function keyOf(name) {
  expectType("name", "string", name);
  return name.toLowerCase();
}

class OutgoingMessage extends Writable {
  #headers = new Map(); // lower-case name -> [name, value]
  headersSent = false;

  #expectUnsent(verb) {
    if (!this.headersSent) return;
    throw nodeError(
      Error,
      "ERR_HTTP_HEADERS_SENT",
      `Cannot ${verb} headers after they are sent to the client`,
    );
  }

  setHeader(name, value) {
    this.#expectUnsent("set");
    validateHeaderName(name);
    validateHeaderValue(name, value);
    this.#headers.set(keyOf(name), [name, value]);
    return this;
  }

  appendHeader(name, value) {
    validateHeaderValue(name, value);
    return this.setHeader(name, this.hasHeader(name) ? [this.getHeader(name), value].flat() : value);
  }

  removeHeader(name) {
    this.#expectUnsent("remove");
    this.#headers.delete(keyOf(name));
  }

  getHeader(name) {
    return this.#headers.get(keyOf(name))?.[1];
  }

  hasHeader(name) {
    return this.#headers.has(keyOf(name));
  }

  getHeaderNames() {
    return [...this.#headers.keys()];
  }

  getRawHeaderNames() {
    return Array.from(this.#headers.values(), ([name]) => name);
  }

  getHeaders() {
    return {
      __proto__: null,
      ...Object.fromEntries(Array.from(this.#headers, ([key, [, value]]) => [key, value])),
    };
  }

  flushHeaders() {
    this.headersSent = true;
  }

  get finished() {
    return this.writableEnded;
  }
}

module.exports = { OutgoingMessage, validateHeaderName, validateHeaderValue };
