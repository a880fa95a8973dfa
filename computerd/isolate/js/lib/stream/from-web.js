// Node streams over web streams: `fromWeb` of each class.

const { expectType, invalidArgType } = require("errors");
const { Duplex, Readable, Writable } = require("stream");
const { ReadableStream, WritableStream } = require("stream/web");

function expectInstance(name, Class, value) {
  if (!(value instanceof Class)) throw invalidArgType(name, Class.name, value);
}

// A callback that throws is an uncaught error, not the rejection of a promise that nobody holds.
function whenSettled(promise, callback) {
  promise.then(() => callback(), callback).catch(host.reportUncaught);
}

// Each side gives methods for the Node stream, a promise of the web stream's end, and a way to stop it.
function readingSide(source) {
  const reader = source.getReader();
  function read() {
    reader
      .read()
      .then(({ done, value }) => this.push(done ? null : value))
      .catch((error) => this.destroy(error));
  }
  return { methods: { read }, closed: reader.closed, stop: (error) => reader.cancel(error) };
}

function writingSide(sink) {
  const writer = sink.getWriter();
  const methods = {
    write(chunk, encoding, callback) {
      const written = writer.ready.then(() => writer.write(chunk));
      whenSettled(written, callback);
    },
    final: (callback) => whenSettled(writer.close(), callback),
  };
  return { methods, closed: writer.closed, stop: (error) => (error ? writer.abort(error) : writer.close()) };
}

function adapt(Class, sides, options, defaults) {
  expectType("options", "object", options);
  const open = new Set(sides);
  function destroy(error, callback) {
    const stopped = Promise.allSettled([...open].map((side) => side.stop(error)));
    whenSettled(stopped, () => callback(error));
  }
  const stream = new Class(
    Object.assign(defaults, options, { destroy }, ...sides.map((side) => side.methods)),
  );
  for (const side of sides) {
    whenSettled(side.closed, (error) => {
      open.delete(side);
      if (error !== undefined) stream.destroy(error);
    });
  }
  return stream;
}

module.exports = {
  Readable(source, options = {}) {
    expectInstance("readableStream", ReadableStream, source);
    return adapt(Readable, [readingSide(source)], options, {});
  },
  Writable(sink, options = {}) {
    expectInstance("writableStream", WritableStream, sink);
    return adapt(Writable, [writingSide(sink)], options, {});
  },
  Duplex(pair, options = {}) {
    expectType("pair", "object", pair);
    expectInstance("pair.readable", ReadableStream, pair.readable);
    expectInstance("pair.writable", WritableStream, pair.writable);
    const sides = [readingSide(pair.readable), writingSide(pair.writable)];
    return adapt(Duplex, sides, options, { allowHalfOpen: false });
  },
};
