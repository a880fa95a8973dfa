// node:stream: the readable-stream package, and what that leaves out.

const Stream = require("npm/readable-stream-4");

const { Duplex, Readable, Writable } = Stream;

for (const [name, Class] of Object.entries({ Duplex, Readable, Writable })) {
  Class.fromWeb = (source, options) => require("stream/from-web")[name](source, options);
  Class.toWeb = (stream, options) => require("stream/to-web")[name](stream, options);
}

// Two streams, each of which gives what is written to the other.
function duplexPair(options) {
  const unblock = [];
  const sides = [0, 1].map(
    (side) =>
      new Duplex({
        ...options,
        read() {
          const callback = unblock[side];
          unblock[side] = undefined;
          callback?.();
        },
        write(chunk, encoding, callback) {
          if (chunk.length === 0) return require("stream/ticks").nextTick(callback);
          unblock[1 - side] = callback;
          return sides[1 - side].push(chunk);
        },
        final(callback) {
          sides[1 - side].once("end", callback).push(null);
        },
      }),
  );
  return sides;
}

module.exports = Object.assign(Stream, { duplexPair });
