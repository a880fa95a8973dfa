// Web streams over Node streams: `toWeb` of each class.

const { abortError, invalidArgType } = require("errors");
const { destroy, finished } = require("stream");
const { ReadableStream, WritableStream } = require("stream/web");

// Calls back once, when one side of the stream is over. Web streams know an early close as an abort.
function whenOver(stream, side, callback) {
  const stopWatching = finished(stream, { readable: false, writable: false, [side]: true }, (error) => {
    stopWatching();
    stream.on("error", () => {});
    callback(error?.code === "ERR_STREAM_PREMATURE_CLOSE" ? abortError({ reason: error }) : error);
  });
}

function readableToWeb(stream, options) {
  if (typeof stream?._readableState !== "object")
    throw invalidArgType("streamReadable", "stream.Readable", stream);
  if (stream.destroyed || !stream.readable)
    return new ReadableStream({ start: (controller) => controller.close() });
  const holdsBytes = (chunk) => !stream.readableObjectMode && chunk instanceof Uint8Array;
  let isCancelled = false;
  const source = {
    start(controller) {
      whenOver(stream, "readable", (error) => {
        if (error) controller.error(error);
        else if (!isCancelled) controller.close();
      });
      stream.pause().on("data", (chunk) => {
        if (isCancelled) return;
        controller.enqueue(holdsBytes(chunk) ? new Uint8Array(chunk) : chunk);
        if (controller.desiredSize <= 0) stream.pause();
      });
    },
    pull: () => void stream.resume(),
    cancel(reason) {
      isCancelled = true;
      destroy(stream, reason);
    },
  };
  const size = (chunk) => (stream.readableObjectMode ? 1 : chunk.length);
  return new ReadableStream(
    source,
    options?.strategy ?? { highWaterMark: stream.readableHighWaterMark, size },
  );
}

function writableToWeb(stream) {
  if (typeof stream?._writableState !== "object")
    throw invalidArgType("streamWritable", "stream.Writable", stream);
  if (stream.destroyed || !stream.writable) {
    const closed = new WritableStream();
    closed.close();
    return closed;
  }
  let waiting; // for "drain", or for the end
  let isClosing = false;
  const wait = () => (waiting = Promise.withResolvers()).promise;
  const sink = {
    start(controller) {
      stream.on("drain", () => isClosing || waiting?.resolve());
      whenOver(stream, "writable", (error) => {
        if (isClosing && !error) return waiting.resolve();
        error ??= abortError({});
        waiting?.reject(error);
        return controller.error(error);
      });
    },
    write: (chunk) => (stream.write(chunk) ? undefined : wait()),
    close() {
      isClosing = true;
      stream.end();
      return wait();
    },
    abort: (reason) => destroy(stream, reason),
  };
  return new WritableStream(sink, { highWaterMark: stream.writableHighWaterMark });
}

module.exports = {
  Readable: readableToWeb,
  Writable: writableToWeb,
  Duplex: (stream) => ({ writable: writableToWeb(stream), readable: readableToWeb(stream) }),
};
