// What Request and Response share. A body is whole in memory: there are no streams.

const { Blob, bytesOfBlob, decodeText } = require("buffer/blob");
const { viewOf } = require("buffer/bytes");
const { utf8 } = require("buffer/codecs");
const { nodeError, unsupported } = require("errors");
const { URLSearchParams } = require("url/search-params");

/** A copy of the bytes of anything that may be a body, and the media type it implies. */
function extract(source) {
  if (source instanceof Blob) return [bytesOfBlob(source).slice(), source.type];
  if (source instanceof URLSearchParams) {
    return [utf8.encode(`${source}`), "application/x-www-form-urlencoded;charset=UTF-8"];
  }
  const view = viewOf(source);
  if (view) return [new Uint8Array(view), ""];
  if (source[Symbol.asyncIterator] || source[Symbol.toStringTag] === "FormData") {
    throw unsupported("A stream or FormData as a body");
  }
  return [utf8.encode(`${source}`), "text/plain;charset=UTF-8"];
}

// For subclasses and fetch. Bytes are null where there is no body.
const internals = {};

class Body {
  #bytes = null;
  #used = false;
  #headers;

  static {
    internals.peek = (body) => body.#peek();
    internals.take = (body) => body.#take();
    internals.adopt = (body, bytes) => {
      body.#bytes = bytes;
    };
  }

  constructor(source, headers) {
    this.#headers = headers;
    if (source === null || source === undefined) return;
    const [bytes, type] = extract(source);
    this.#bytes = bytes;
    if (type !== "" && !headers.has("content-type")) headers.set("content-type", type);
  }

  #peek() {
    if (this.#used) throw new TypeError("Body is unusable: Body has already been read");
    return this.#bytes;
  }

  #take() {
    const bytes = this.#peek();
    this.#used = bytes !== null;
    this.#bytes = null;
    return bytes;
  }

  #read() {
    return this.#take() ?? new Uint8Array(0);
  }

  get headers() {
    return this.#headers;
  }

  get body() {
    if (this.#bytes === null && !this.#used) return null;
    const { code, message } = unsupported(`${this[Symbol.toStringTag]}.body, a ReadableStream,`);
    throw nodeError(Error, code, `${message}. Use text(), json(), bytes(), arrayBuffer() or blob()`);
  }

  get bodyUsed() {
    return this.#used;
  }

  async bytes() {
    return this.#read();
  }

  async arrayBuffer() {
    return this.#read().buffer;
  }

  async text() {
    return decodeText(this.#read());
  }

  async json() {
    return JSON.parse(decodeText(this.#read()));
  }

  async blob() {
    return new Blob([this.#read()], { type: this.#headers.get("content-type")?.replaceAll("; ", ";") });
  }

  async formData() {
    throw unsupported(`${this[Symbol.toStringTag]}.formData`);
  }
}

module.exports = { Body, ...internals };
