// Blob and File: bytes that cannot change, with a media type.

const { viewOf, concat } = require("buffer/bytes");
const { utf8 } = require("buffer/codecs");
const { invalidArgType, invalidArgValue } = require("errors");
const { printFields, missingArguments } = require("web-class");

/** A Blob's own bytes, which the caller must not change. */
let bytesOfBlob;

/** As the web decodes a body: UTF-8, less a byte order mark. */
function decodeText(bytes) {
  const text = utf8.decode(bytes);
  return text[0] === "\ufeff" ? text.slice(1) : text;
}

class Blob {
  #bytes;
  #type;

  static {
    bytesOfBlob = (blob) => blob.#bytes;
  }

  constructor(parts = [], options = undefined) {
    if (typeof parts !== "object" || !parts?.[Symbol.iterator])
      throw invalidArgType("sources", "a sequence", parts);
    const { endings = "transparent" } = options ?? {};
    if (endings !== "transparent" && endings !== "native") throw invalidArgValue("options.endings", endings);
    const encode = (text) => utf8.encode(endings === "native" ? text.replaceAll("\r\n", "\n") : text);
    const toBytes = (part) => (part instanceof Blob ? part.#bytes : (viewOf(part) ?? encode(`${part}`)));
    this.#bytes = concat(Array.from(parts, toBytes));
    const type = `${options?.type ?? ""}`;
    this.#type = /[^ -~]/.test(type) ? "" : type.toLowerCase();
  }

  get size() {
    return this.#bytes.length;
  }

  get type() {
    return this.#type;
  }

  slice(start, end, type) {
    return new Blob([this.#bytes.subarray(start, end)], { type });
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }

  async text() {
    return decodeText(this.#bytes);
  }

  stream() {
    return require("http/body-streams").streamOfBytes(this.#bytes);
  }
}

class File extends Blob {
  #name;
  #lastModified;

  constructor(parts, name, options = undefined) {
    if (arguments.length < 2) throw missingArguments("fileBits", "fileName");
    super(parts, options);
    this.#name = `${name}`.toWellFormed();
    this.#lastModified = Number(options?.lastModified ?? Date.now()) || 0;
  }

  get name() {
    return this.#name;
  }

  get lastModified() {
    return this.#lastModified;
  }
}

printFields(Blob, ["size", "type"]);
printFields(File, ["size", "type", "name", "lastModified"]);

module.exports = { Blob, File, bytesOfBlob, decodeText };
