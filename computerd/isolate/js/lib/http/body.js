// What Request and Response share. A body's content is null, bytes or a ReadableStream.
// Bytes become a stream only when `body` is read, so most code never loads web streams.

const { Blob, bytesOfBlob, decodeText } = require("buffer/blob");
const { viewOf } = require("buffer/bytes");
const { utf8 } = require("buffer/codecs");
const { unsupported } = require("errors");
const { URLSearchParams } = require("url/search-params");

const streams = () => require("http/body-streams");
const isStream = (content) => content !== null && !(content instanceof Uint8Array);

/** The content for anything that may be a body, and the media type it implies. Bytes are copied. */
function extract(source) {
  if (source instanceof Blob) return [bytesOfBlob(source).slice(), source.type];
  if (source instanceof URLSearchParams) {
    return [utf8.encode(`${source}`), "application/x-www-form-urlencoded;charset=UTF-8"];
  }
  const view = viewOf(source);
  if (view) return [new Uint8Array(view), ""];
  if (source[Symbol.asyncIterator]) return [streams().streamOfIterable(source), ""];
  if (source[Symbol.toStringTag] === "FormData" || `${source}` === "[object FormData]") {
    if (source instanceof require("http/form-data").FormData)
      return require("http/multipart").encodeForm(source);
    throw unsupported("A package's own FormData as a body", "use the global FormData");
  }
  return [utf8.encode(`${source}`), "text/plain;charset=UTF-8"];
}

// Private methods that Request, Response and fetch need.
const internals = {};

class Body {
  #content = null;
  #used = false;
  #headers;

  static {
    internals.peek = (body) => body.#peek();
    internals.take = (body) => body.#take();
    internals.copy = (body) => body.#copy();
    internals.adopt = (body, content) => {
      body.#content = content;
    };
  }

  constructor(source, headers) {
    this.#headers = headers;
    if (source === null || source === undefined) return;
    const [content, type] = extract(source);
    this.#content = content;
    if (type !== "" && !headers.has("content-type")) headers.set("content-type", type);
  }

  #peek() {
    if (this.bodyUsed || this.#content?.locked) {
      throw new TypeError("Body is unusable: Body has already been read");
    }
    return this.#content;
  }

  #take() {
    const content = this.#peek();
    this.#used = content !== null;
    if (!isStream(content)) this.#content = null;
    return content;
  }

  #copy() {
    const content = this.#peek();
    if (!isStream(content)) return content?.slice() ?? null;
    const [kept, given] = content.tee();
    this.#content = kept;
    return given;
  }

  async #read(convert) {
    const content = this.#take() ?? new Uint8Array(0);
    return convert(isStream(content) ? await streams().readAll(content) : content);
  }

  get headers() {
    return this.#headers;
  }

  get body() {
    if (isStream(this.#content) || (this.#content === null && !this.#used)) return this.#content;
    this.#content = streams().streamOfBytes(this.#content ?? new Uint8Array(0));
    if (this.#used) this.#content.getReader().read();
    return this.#content;
  }

  get bodyUsed() {
    return this.#used || (isStream(this.#content) && streams().isDisturbed(this.#content));
  }

  bytes() {
    return this.#read((bytes) => bytes);
  }

  arrayBuffer() {
    return this.#read((bytes) => bytes.buffer);
  }

  text() {
    return this.#read(decodeText);
  }

  json() {
    return this.#read((bytes) => JSON.parse(decodeText(bytes)));
  }

  blob() {
    const type = this.#headers.get("content-type")?.replaceAll("; ", ";");
    return this.#read((bytes) => new Blob([bytes], { type }));
  }

  formData() {
    const type = this.#headers.get("content-type") ?? "";
    return this.#read((bytes) => require("http/multipart").decodeForm(bytes, type));
  }
}

module.exports = { Body, isStream, ...internals };
