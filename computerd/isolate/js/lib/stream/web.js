// node:stream/web, whose classes are also globals.

const { checkBinary } = require("buffer/checks");
const { TextEncoder, TextDecoder } = require("encoding");
const { invalidArgValue } = require("errors");
const streams = require("npm/web-streams-4");
const { printAs, printFields } = require("web-class");

/** The two ends of a TransformStream that is not shown. */
class Pair {
  #transform;

  constructor(transformer) {
    this.#transform = new streams.TransformStream(transformer);
  }

  get readable() {
    return this.#transform.readable;
  }

  get writable() {
    return this.#transform.writable;
  }
}

function enqueueAny(controller, chunk) {
  if (chunk.length > 0) controller.enqueue(chunk);
}

class TextEncoderStream extends Pair {
  constructor() {
    const encoder = new TextEncoder();
    let halfCharacter = "";
    super({
      transform(chunk, controller) {
        const text = `${halfCharacter}${chunk}`;
        halfCharacter = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
        enqueueAny(controller, encoder.encode(halfCharacter ? text.slice(0, -1) : text));
      },
      flush: (controller) => enqueueAny(controller, encoder.encode(halfCharacter)),
    });
  }

  get encoding() {
    return "utf-8";
  }
}

class TextDecoderStream extends Pair {
  #decoder;

  constructor(label = "utf-8", options = undefined) {
    const decoder = new TextDecoder(label, options);
    super({
      transform: (chunk, controller) =>
        enqueueAny(controller, decoder.decode(checkBinary(chunk, "chunk"), { stream: true })),
      flush: (controller) => enqueueAny(controller, decoder.decode()),
    });
    this.#decoder = decoder;
  }

  get encoding() {
    return this.#decoder.encoding;
  }

  get fatal() {
    return this.#decoder.fatal;
  }

  get ignoreBOM() {
    return this.#decoder.ignoreBOM;
  }
}

const FORMATS = new Map([
  ["gzip", ["gzipSync", "gunzipSync"]],
  ["deflate", ["deflateSync", "inflateSync"]],
  ["deflate-raw", ["deflateRawSync", "inflateRawSync"]],
]);

function coding(format, direction) {
  if (!FORMATS.has(format)) throw invalidArgValue("format", format);
  const chunks = [];
  return {
    transform: (chunk) => void chunks.push(new Uint8Array(checkBinary(chunk, "chunk"))),
    flush(controller) {
      const input = require("buffer/bytes").concat(chunks);
      enqueueAny(controller, new Uint8Array(require("zlib")[FORMATS.get(format)[direction]](input)));
    },
  };
}

class CompressionStream extends Pair {
  constructor(format) {
    super(coding(format, 0));
  }
}

class DecompressionStream extends Pair {
  constructor(format) {
    super(coding(format, 1));
  }
}

for (const Class of [streams.ReadableStream, streams.WritableStream]) {
  printAs(Class, (stream, show) => show({ locked: stream.locked, state: stream._state }));
}
for (const Class of [streams.TransformStream, CompressionStream, DecompressionStream]) {
  printFields(Class, ["readable", "writable"]);
}
printFields(TextEncoderStream, ["encoding", "readable", "writable"]);
printFields(TextDecoderStream, ["encoding", "fatal", "ignoreBOM", "readable", "writable"]);

module.exports = { ...streams, TextEncoderStream, TextDecoderStream, CompressionStream, DecompressionStream };
