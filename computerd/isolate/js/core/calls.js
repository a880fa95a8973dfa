// The guest's end of the bridge.
const { CALL, Refusal, prepare } = require("core/values");
const stacks = require("core/stacks");

const { apply, defineProperty } = Reflect;
const ERROR_CLASSES = { __proto__: null, TypeError, RangeError, SyntaxError, ReferenceError, URIError };
const withResolvers = Promise.withResolvers.bind(Promise);
const waiting = { __proto__: null };
let callsMade = 0;
let comesFirst;

function makeError(message, name, code, path) {
  const error = new (ERROR_CLASSES[name] ?? Error)(message);
  if (error.name !== name) defineProperty(error, "name", { value: name, writable: true, configurable: true });
  if (code !== null) error.code = code;
  if (path !== null) error.path = path;
  return error;
}

function request(target, args) {
  const limit = host.limits.maxPayloadBytes;
  const prepared = [target];
  const first = comesFirst;
  comesFirst = undefined;
  first?.();
  callsMade++;
  try {
    for (let i = 0; i < args.length; i++) prepared[i + 1] = prepare(args[i], CALL, limit);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.tooLarge) {
      const message = `${target}: the request is larger than max_payload_bytes (${limit})`;
      throw makeError(message, "Error", "ERR_MAX_PAYLOAD_BYTES", null);
    }
    const message = `${target}: only plain data and bytes can be passed, not ${error.reason}`;
    throw makeError(message, "TypeError", "ERR_NOT_PLAIN_DATA", null);
  }
  return prepared;
}

module.exports = {
  makeError,
  callsMade: () => callsMade,
  // Each of the next three remembers only its latest callback. The cell waits for the last two, and neither
  // is a recorded call.
  beforeNextCall(callback) {
    comesFirst = callback;
  },
  afterMicrotasks(callback) {
    waiting[engine.call("turn")] = { resolve: callback };
  },
  // Once a cell, a script or a timer between cells has nothing left to do. A throw here fails it.
  atEnd(callback) {
    waiting[engine.call("end")] = { resolve: callback };
  },
  call(target, args) {
    const sites = stacks.here();
    const call = withResolvers();
    try {
      waiting[apply(engine.call, undefined, request(target, args))] = call;
      call.sites = sites;
    } catch (error) {
      call.reject(error);
    }
    return call.promise;
  },
  // Asks the host to abort the call behind this promise, which then settles as usual.
  cancel(promise) {
    for (const seq in waiting) if (waiting[seq].promise === promise) engine.cancel(+seq);
  },
  callSync(target, args) {
    return apply(engine.callSync, undefined, request(target, args));
  },
  resolveCall(seq, value) {
    const { resolve } = waiting[seq];
    delete waiting[seq];
    resolve(value);
  },
  rejectCall(seq, error) {
    const { reject, sites } = waiting[seq];
    delete waiting[seq];
    error.stack = stacks.format(error, sites);
    reject(error);
  },
};
