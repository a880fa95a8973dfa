// Between bytes and ReadableStream, for bodies and Blobs.

const { viewOf, concat } = require("buffer/bytes");
const { utf8 } = require("buffer/codecs");
const { nodeError, invalidArgType } = require("errors");
const { ReadableStream } = require("stream/web");

const CHUNK_BYTES = 65536;

/** It gives out copies, so `bytes` may be shared. */
function streamOfBytes(bytes) {
  let offset = 0;
  return new ReadableStream({
    type: "bytes",
    pull(controller) {
      const chunk = bytes.slice(offset, (offset += CHUNK_BYTES));
      if (chunk.length > 0) controller.enqueue(chunk);
      if (offset < bytes.length) return;
      bytes = undefined;
      controller.close();
      controller.byobRequest?.respond(0);
    },
  });
}

/** Whether anything was read from it, or it was cancelled. The standard gives only fetch a way to ask. */
const isDisturbed = (stream) => stream._disturbed;

async function* chunksAsBytes(source) {
  for await (const chunk of source) {
    const bytes = typeof chunk === "string" ? utf8.encode(chunk) : viewOf(chunk);
    if (bytes === undefined) throw invalidArgType("chunk", ["string", "Buffer", "Uint8Array"], chunk);
    if (bytes.length > 0) yield new Uint8Array(bytes);
  }
}

/** `source` is a ReadableStream or any other async iterable, such as a stream of Node's. */
function streamOfIterable(source) {
  if (!(source instanceof ReadableStream)) return ReadableStream.from(chunksAsBytes(source));
  if (source.locked || isDisturbed(source)) {
    throw new TypeError("A stream that is locked or has been read cannot be a body");
  }
  return source;
}

/** All that is left in `stream`, which stays locked. */
async function readAll(stream, { limit = Infinity, signal } = {}) {
  const reader = stream.getReader();
  const cancel = (reason) => reader.cancel(reason).catch(() => {});
  const abort = () => cancel(signal.reason);
  signal?.addEventListener("abort", abort);
  const chunks = [];
  try {
    for (let size = 0; ;) {
      const { done, value } = await reader.read();
      if (signal?.aborted) throw signal.reason;
      if (done) return concat(chunks);
      if (!(value instanceof Uint8Array)) throw new TypeError("Received non-Uint8Array chunk");
      chunks.push(value);
      if ((size += value.length) > limit) {
        const message = `A request's body is sent whole, and this one is over max_payload_bytes (${limit})`;
        throw nodeError(RangeError, "ERR_MAX_PAYLOAD_BYTES", message);
      }
    }
  } catch (error) {
    cancel(error);
    throw error;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

module.exports = { streamOfBytes, streamOfIterable, isDisturbed, readAll };
