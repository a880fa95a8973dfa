// What `finished`, `compose` and `addAbortSignal` of node:stream look for on a web stream.

const CLOSED = Symbol.for("nodejs.webstream.isClosedPromise");
const FAIL = Symbol.for("nodejs.webstream.controllerErrorFunction");

// The standard tells only a stream's reader or writer of its end, so this watches the library's own field.
function whenClosed(stream) {
  const { promise, resolve, reject } = Promise.withResolvers();
  let state;
  const settle = () => (state === "closed" ? resolve() : reject(stream._storedError));
  function set(value) {
    state = value;
    if (state === "closed" || state === "errored") queueMicrotask(settle);
  }
  set(stream._state);
  Object.defineProperty(stream, "_state", { get: () => state, set });
  return Object.defineProperty(stream, CLOSED, { value: { promise } })[CLOSED];
}

function fail(error) {
  (this._readableStreamController ?? this._writableStreamController).error(error);
}

module.exports = function addHooks({ ReadableStream, WritableStream }) {
  for (const { prototype } of [ReadableStream, WritableStream]) {
    Object.defineProperty(prototype, FAIL, { value: fail });
    Object.defineProperty(prototype, CLOSED, {
      get() {
        return this === prototype ? undefined : whenClosed(this);
      },
    });
  }
};
