// node:stream/web, whose classes are also globals.

const { checkBinary, checkData } = require("buffer/checks");
const { TextEncoder, TextDecoder } = require("encoding");
const { invalidArgValue } = require("errors");
const streams = require("npm/web-streams-4");
const { printAs, printFields } = require("web-class");

require("stream/web-hooks")(streams);

// Code that writes a small input, and only then begins to read, must not wait for ever.
const QUEUED_BYTES = 1 << 20;

/** What `pipeThrough` takes. */
class Pair {
  #ends;

  constructor(ends) {
    this.#ends = ends;
  }

  get readable() {
    return this.#ends.readable;
  }

  get writable() {
    return this.#ends.writable;
  }
}

function enqueueAny(controller, chunk) {
  if (chunk.length > 0) controller.enqueue(chunk);
}

class TextEncoderStream extends Pair {
  constructor() {
    const encoder = new TextEncoder();
    let halfCharacter = "";
    const transformer = {
      transform(chunk, controller) {
        const text = `${halfCharacter}${chunk}`;
        halfCharacter = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
        enqueueAny(controller, encoder.encode(halfCharacter ? text.slice(0, -1) : text));
      },
      flush: (controller) => enqueueAny(controller, encoder.encode(halfCharacter)),
    };
    super(new streams.TransformStream(transformer));
  }

  get encoding() {
    return "utf-8";
  }
}

class TextDecoderStream extends Pair {
  #decoder;

  constructor(label = "utf-8", options = undefined) {
    const decoder = new TextDecoder(label, options);
    const transformer = {
      transform: (chunk, controller) =>
        enqueueAny(controller, decoder.decode(checkBinary(chunk, "chunk"), { stream: true })),
      flush: (controller) => enqueueAny(controller, decoder.decode()),
    };
    super(new streams.TransformStream(transformer));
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
  ["gzip", ["Gzip", "Gunzip"]],
  ["deflate", ["Deflate", "Inflate"]],
  ["deflate-raw", ["DeflateRaw", "InflateRaw"]],
  ["brotli", ["BrotliCompress", "BrotliDecompress"]],
]);

/** Output is made only as it is read. A TransformStream would queue all that one chunk inflates to. */
function coding(format, direction) {
  if (!FORMATS.has(format)) throw invalidArgValue("format", format);
  const coder = require("zlib/codecs").CODECS[FORMATS.get(format)[direction]].open({});
  let output, input;
  const wanted = () => demand.resolve();
  let demand = Promise.withResolvers();

  async function drain(flush) {
    try {
      for (let chunk; (chunk = coder.read(flush)) !== null;) {
        output.enqueue(chunk);
        demand = Promise.withResolvers();
        if (output.desiredSize <= 0) await demand.promise;
      }
    } catch (error) {
      output.error(error);
      throw error;
    }
  }

  const source = {
    start: (controller) => void (output = controller),
    pull: wanted,
    cancel(reason) {
      input.error(reason);
      wanted();
    },
  };
  const sink = {
    start(controller) {
      input = controller;
      controller.signal.addEventListener("abort", () => {
        output.error(controller.signal.reason);
        wanted();
      });
    },
    write(chunk) {
      try {
        coder.write(checkData(chunk, "chunk"));
      } catch (error) {
        output.error(error);
        throw error;
      }
      return drain("none");
    },
    close: () => drain("finish").then(() => output.close()),
  };
  return {
    readable: new streams.ReadableStream(
      source,
      new streams.ByteLengthQueuingStrategy({ highWaterMark: QUEUED_BYTES }),
    ),
    writable: new streams.WritableStream(sink),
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
