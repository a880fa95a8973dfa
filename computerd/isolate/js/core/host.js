// Fills in `host`: all that a library may ask of the runtime.
const { NATIVE, Refusal, prepare } = require("core/values");
const { call, callSync, callsMade, cancel } = require("core/calls");
const { firstKeys } = require("core/keys");
const { sliceOf } = require("core/text");

const { apply } = Reflect;
const PROMISE_STATES = ["pending", "fulfilled", "rejected"];

function prepareAll(args) {
  try {
    for (let i = 0; i < args.length; i++) {
      const kind = typeof args[i];
      if (kind !== "string" && kind !== "number") args[i] = prepare(args[i], NATIVE, Infinity);
    }
  } catch (error) {
    throw error instanceof Refusal ? new TypeError(`Expected plain data, not ${error.reason}`) : error;
  }
  return args;
}

// What is longer than a whole log is cut anyway, so the rest need not be copied out.
const log = (level, text) => engine.log(level, sliceOf(text, 0, host.limits.maxLogBytes + 1));

Object.assign(host, {
  call,
  callSync,
  callsMade,
  cancel,
  notePiece: (index, bytes, ...destination) => engine.notePiece(index, bytes, ...prepareAll(destination)),
  native: (...args) => apply(engine.native, undefined, prepareAll(args)),
  log,
  display: (...args) => apply(engine.display, undefined, prepareAll(args)),
  reportUncaught(error, prefix = "Uncaught") {
    let text;
    try {
      text = require("inspect").inspect(error);
    } catch {
      text = "a value that cannot be shown";
    }
    log("error", `${prefix} ${text}`);
    host.onUncaught?.(error, prefix);
  },
  // A library may set these three. The cell waits for the promise that finishWork returns, and fails if endWork throws.
  onUncaught: undefined,
  finishWork: undefined,
  endWork: undefined,
  randomBytes: engine.randomBytes,
  performance: require("core/nondeterminism").performance,
  timers: require("core/timers").api,
  classOf: engine.classOf,
  promiseState(promise) {
    const state = PROMISE_STATES[engine.promiseState(promise)];
    return state === "pending" ? [state] : [state, engine.promiseResult(promise)];
  },
  proxyParts(value) {
    if (engine.classOf(value) !== "Proxy") return undefined;
    try {
      return engine.proxyParts(value);
    } catch {
      return [null, null]; // revoked
    }
  },
  iteratorParts: engine.iteratorParts,
  firstKeys,
  mostKeys: engine.mostKeys,
  sliceOf,
  limits: { maxPayloadBytes: 0, maxLogBytes: 0 },
});
