// The entry points that Python calls to run a cell.
const { RESULT, Refusal, prepare } = require("core/values");
const { makeError, resolveCall, rejectCall } = require("core/calls");
const { setReplaying, finishRuns } = require("core/nondeterminism");
const scope = require("core/scope");
const stacks = require("core/stacks");
const { sliceOf } = require("core/text");
const timers = require("core/timers");

const { isError } = Error;
const { hasOwn } = Object;
const { isView } = ArrayBuffer;
const MAX_RELATED = 5;
const KEPT_END_LENGTH = 1 << 17; // of an error's long text. failures.py keeps less
const SUMMARY_LENGTH = 100_000;
const MEASURED_OBJECTS = 32; // each costs a call to Python
const RETURN = "\0return"; // the transform throws {[RETURN]: value} for a top-level `return`
const MAX_RENDERED_LENGTH = 4_000_000; // driver.py keeps a little more

// How long `render` may describe the value that `encodeResult` has just refused. If the value was too large,
// this is 0, and it gets only a summary.
let roomToRender = 0;

const roomFor = (limit) => (limit < 8 * MAX_RENDERED_LENGTH ? limit >>> 3 : MAX_RENDERED_LENGTH);
const show = (value) => require("inspect").inspect(value);
const related = (error) => (isError(error) ? abridged(error.stack) : show(error));

function bind(specifier, bindings, exports, isNamespace, mayBeType) {
  for (let i = 0; i < bindings.length; i++) {
    const name = bindings[i][0];
    const local = bindings[i][1];
    if (name === "*" && isNamespace) scope.bindConstant(local, exports);
    else if (name === "*") scope.bindConstant(local, require("loader").namespaceOf(exports));
    else if (name === "default" && !isNamespace) scope.bindConstant(local, exports);
    else if (!(name in Object(exports))) {
      if (mayBeType(name, local)) continue;
      throw new SyntaxError(`The module '${specifier}' does not provide an export named '${name}'`);
    } else if (isNamespace) scope.bindLive(local, exports, name);
    else scope.bindConstant(local, exports[name]);
  }
}

function abridged(value) {
  if (typeof value !== "string" || value.length <= 2 * KEPT_END_LENGTH) return value;
  return `${sliceOf(value, 0, KEPT_END_LENGTH)}…${sliceOf(value, value.length - KEPT_END_LENGTH, value.length)}`;
}

function text(read) {
  try {
    const value = abridged(read());
    return typeof value === "string" || typeof value === "number" ? `${value}` : "";
  } catch {
    return "";
  }
}

module.exports = {
  makeError,
  resolveCall,
  rejectCall,
  setReplaying,
  finishRuns,
  finishWork: () => host.finishWork?.(), // a promise, if a library has work that the cell must wait for
  endWork: (isTick) => host.endWork?.(isTick), // the last step of an execution. It throws if that work failed
  fire: timers.fire,
  dropTimer: timers.api.clearTimeout,
  reportUncaught: host.reportUncaught,
  forgetReplaced: scope.forgetReplaced,
  isVariable: (name) => hasOwn(scope.scope, name) || hasOwn(globalThis, name),
  hoistingPrototype: scope.hoistingPrototype,
  builtinModules: () => Object.keys(host.builtinModules),
  exampleProxy: new Proxy({}, {}),

  setLimits(maxPayloadBytes, maxLogBytes) {
    host.limits.maxPayloadBytes = maxPayloadBytes;
    host.limits.maxLogBytes = maxLogBytes;
  },

  setShifts(file, shifts) {
    stacks.shifts[file] = shifts;
  },

  // `unused` are the local names of which a cell in TypeScript needs no value.
  async importInto(specifier, bindings, unused) {
    const { exports, namespace, path } = require("loader").importForCell(specifier);
    const mayBeType = (name, local) => unused.includes(local) || require("type-exports").mayHave(path, name);
    bind(specifier, bindings, namespace ? await namespace : exports, namespace !== undefined, mayBeType);
  },

  // These three give a promise of {value}, as the engine does for a cell.
  async awaitValue(value) {
    return { __proto__: null, value: await value };
  },

  async recover(thrown) {
    if (typeof thrown !== "object" || thrown === null || !hasOwn(thrown, RETURN)) throw thrown;
    scope.undoUnreached();
    return { __proto__: null, value: await thrown[RETURN] };
  },

  async runScript(source, input) {
    const { default: main } = await require("loader").importSource(source, "exec");
    return { __proto__: null, value: await (typeof main === "function" ? main(input) : main) };
  },

  // [prepared value], or [] if it cannot be cloned.
  encodeResult(value, limit, heapIsLarge) {
    try {
      const goesAsItIs = typeof value === "string" || (isView(value) && value instanceof Uint8Array);
      if (goesAsItIs && value.length > limit) return [];
      return [prepare(value, RESULT, limit, heapIsLarge ? MEASURED_OBJECTS : 0)];
    } catch (error) {
      if (!(error instanceof Refusal)) host.reportUncaught(error, "Reading the cell's value threw");
      if (!(error instanceof Refusal && error.tooLarge)) roomToRender = roomFor(limit);
      return [];
    }
  },

  render(value) {
    const room = roomToRender;
    roomToRender = 0;
    try {
      const { inspect, inspectWhole, TOO_LARGE } = require("inspect");
      return room > 0 ? inspectWhole(value, room) : `${sliceOf(inspect(value), 0, SUMMARY_LENGTH)}\n${TOO_LARGE}`;
    } catch {
      return "[a value that cannot be shown]";
    }
  },

  // [name, message, stack, code]
  describeError(error) {
    const frames = text(() => stacks.framesOfThrown(error));
    if (!isError(error) && !text(() => (error instanceof Error ? "yes" : ""))) {
      return ["", text(() => (typeof error === "string" ? error : show(error))), frames, ""];
    }
    const causes = text(() => {
      let lines = "";
      let { cause } = error;
      for (let n = 0; cause !== undefined && n < MAX_RELATED; cause = cause?.cause, n++) {
        lines += `\nCaused by: ${related(cause)}`;
      }
      return lines;
    });
    const members = text(() => {
      if (!(error instanceof AggregateError)) return "";
      const first = error.errors.slice(0, MAX_RELATED);
      return first.map((each) => `\nAmong them: ${related(each)}`).join("");
    });
    const told = text(() => error.stack) || text(() => `${error}`);
    const missingFrames = text(() => (told.includes("\n    at ") ? "" : frames));
    const stack = told + missingFrames + causes + members;
    return [text(() => error.name), text(() => error.message), stack, text(() => error.code)];
  },

  resolveModule: (referrer, specifier) => require("loader").resolve(referrer, specifier),
  moduleSource: (key, attributes) => require("loader").source(key, attributes),
  fillMeta: (key, meta) => require("loader").fillMeta(key, meta),
  parserError: stacks.parserError,
  parsedFile: stacks.parsedFile,
  sourceOf: (file) => require("loader").sourceOf(file),
  variables: () => require("core/look").variables(),
  complete: (expression) => require("core/look").complete(expression),
};
