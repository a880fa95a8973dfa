// TextEncoder and TextDecoder. An unfinished character waits in the heap, so a stream survives replay.

const { window, concat } = require("buffer/bytes");
const { checkBinary, checkUint8Array } = require("buffer/checks");
const { utf8 } = require("buffer/codecs");
const { expectType } = require("errors");
const { printFields } = require("web-class");

const NO_BYTES = new Uint8Array(0);

class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(input = "") {
    return utf8.encode(`${input}`);
  }

  encodeInto(source, destination) {
    expectType("source", "string", source);
    const room = checkUint8Array(destination, "destination").length;
    // A code unit takes at least a byte, so the rest of the source cannot matter.
    const bytes = utf8.encode(source.slice(0, room + 1));
    const fitting = window(bytes, 0, bytes.length <= room ? bytes.length : utf8.fit(bytes, room));
    destination.set(fitting);
    return { read: utf8.decode(fitting).length, written: fitting.length };
  }
}

class TextDecoder {
  #encoding = "utf-8";
  #isMultibyte = false;
  #fatal;
  #ignoreBOM;
  #pending = NO_BYTES;
  #started = false;

  constructor(label = "utf-8", options = undefined) {
    expectType("options", "object", options ?? {});
    label = `${label}`;
    if (label !== "utf-8" && label !== "utf8") {
      [this.#encoding, this.#isMultibyte] = host.native("text.anyEncodingName", label);
    }
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding() {
    return this.#encoding;
  }

  get fatal() {
    return this.#fatal;
  }

  get ignoreBOM() {
    return this.#ignoreBOM;
  }

  #decodeMultibyte(bytes, last) {
    const carried = this.#pending;
    this.#pending = NO_BYTES;
    const [text, rest] = host.native("multibyte.decodeChunk", this.#encoding, carried, bytes, this.#fatal, last);
    this.#pending = rest;
    return text;
  }

  decode(input = NO_BYTES, options = undefined) {
    let bytes = checkBinary(input, "input");
    const last = !options?.stream;
    if (this.#isMultibyte) return this.#decodeMultibyte(bytes, last);
    if (this.#pending.length > 0) bytes = concat([this.#pending, bytes]);
    const started = this.#started;
    this.#pending = NO_BYTES;
    if (last) this.#started = false;

    // After an ASCII byte, no character is unfinished.
    const isWholeUtf8 = this.#encoding === "utf-8" && (last || bytes[bytes.length - 1] < 0x80);
    let text;
    if (isWholeUtf8 && !this.#fatal) {
      text = utf8.decode(bytes);
    } else {
      let used;
      [text, used] = host.native("text.decodeChunk", this.#encoding, bytes, this.#fatal, last);
      if (used < bytes.length) this.#pending = new Uint8Array(window(bytes, used, bytes.length));
    }
    if (!last && text !== "") this.#started = true;
    return text[0] === "\ufeff" && !started && !this.#ignoreBOM ? text.slice(1) : text;
  }
}

printFields(TextEncoder, ["encoding"]);
printFields(TextDecoder, ["encoding", "fatal", "ignoreBOM"]);

module.exports = { TextEncoder, TextDecoder };
