// node:util

const { expectType, invalidArgValue, nodeError, outOfRange, unsupportedMembers } = require("errors");
const { format, formatWithOptions, inspect } = require("inspect");
const { colors, paint, stripTerminalSequences } = require("inspect/text");
const types = require("util/types");

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");

// Gives a wrapper the name, length and other properties of what it wraps.
function resembling(original, wrapper) {
  Object.setPrototypeOf(wrapper, Object.getPrototypeOf(original));
  return Object.defineProperties(wrapper, Object.getOwnPropertyDescriptors(original));
}

function promisify(original) {
  expectType("original", "function", original);
  if (original === host.timers.setTimeout) return require("timers/promises").setTimeout;
  if (original === host.timers.setImmediate) return require("timers/promises").setImmediate;
  let promising = original[PROMISIFIED];
  if (promising) {
    expectType("util.promisify.custom", "function", promising);
  } else {
    const methods = {
      wrapper(...args) {
        return new Promise((resolve, reject) => {
          original.call(this, ...args, (error, value) => (error ? reject(error) : resolve(value)));
        });
      },
    };
    promising = resembling(original, methods.wrapper);
  }
  Reflect.defineProperty(promising, PROMISIFIED, { value: promising, configurable: true });
  return promising;
}
promisify.custom = PROMISIFIED;

function callbackify(original) {
  expectType("original", "function", original);
  function wrapper(...args) {
    const callback = args.pop();
    expectType("last argument", "function", callback);
    const answer = (...results) => require("process").nextTick(() => callback.apply(this, results));
    const falsy = (reason) => {
      const error = nodeError(Error, "ERR_FALSY_VALUE_REJECTION", "Promise was rejected with falsy value");
      return Object.assign(error, { reason });
    };
    original.apply(this, args).then(
      (value) => answer(null, value),
      (reason) => answer(reason || falsy(reason)),
    );
  }
  return Object.defineProperties(wrapper, {
    name: { value: `${original.name}Callbackified` },
    length: { value: original.length + 1 },
  });
}

function inherits(child, parent) {
  expectType("ctor", "function", child);
  expectType("superCtor", "function", parent);
  expectType("superCtor.prototype", "object", parent.prototype);
  Object.defineProperty(child, "super_", { value: parent, writable: true, configurable: true });
  Object.setPrototypeOf(child.prototype, parent.prototype);
}

const warnedCodes = new Set();

function deprecate(original, message, code) {
  expectType("fn", "function", original);
  let hasWarned = false;
  function deprecated(...args) {
    if (!hasWarned && !warnedCodes.has(code))
      require("process").emitWarning(message, "DeprecationWarning", code);
    hasWarned = true;
    if (code !== undefined) warnedCodes.add(code);
    return new.target ? Reflect.construct(original, args, new.target) : original.apply(this, args);
  }
  if (original.prototype) deprecated.prototype = original.prototype;
  return Object.setPrototypeOf(deprecated, original);
}

// NODE_DEBUG is never set, so every section is off.
const debuglog = () => Object.assign(() => {}, { enabled: false });

function stripVTControlCharacters(text) {
  expectType("str", "string", text);
  return stripTerminalSequences(text);
}

// The log is not a terminal, so text is styled only when the caller says not to check.
function styleText(style, text, { validateStream = true } = {}) {
  expectType("text", "string", text);
  const names = [style].flat();
  const unknown = names.findIndex((name) => !(name in colors));
  if (unknown >= 0) throw invalidArgValue("format", names[unknown], "must be a key of util.inspect.colors");
  return validateStream ? text : names.reduceRight((styled, name) => paint(styled, name), text);
}

async function aborted(signal) {
  require("checks").checkSignal(signal, "signal");
  if (!signal.aborted)
    await new Promise((resolve) => signal.addEventListener("abort", resolve, { once: true }));
}

function getSystemErrorName(number) {
  expectType("err", "number", number);
  if (!(number < 0 && Number.isInteger(number))) throw outOfRange("err", "a negative integer", number);
  const { errno } = require("os/constants");
  return Object.keys(errno).find((name) => errno[name] === -number) ?? `Unknown system error ${number}`;
}

const hasType = (type) => (value) => typeof value === type;

module.exports = {
  aborted,
  callbackify,
  debug: debuglog,
  debuglog,
  deprecate,
  format,
  formatWithOptions,
  getSystemErrorName,
  inherits,
  inspect,
  isDeepStrictEqual: (a, b) => require("util/deep-equal").isDeepStrictEqual(a, b),
  parseArgs: (config) => require("util/parse-args").parseArgs(config),
  parseEnv: (text) => require("util/parse-env").parseEnv(text),
  promisify,
  stripVTControlCharacters,
  styleText,
  toUSVString: (value) => `${value}`.toWellFormed(),
  types,
  get TextDecoder() {
    return require("encoding").TextDecoder;
  },
  get TextEncoder() {
    return require("encoding").TextEncoder;
  },
  // Deprecated in Node, and still called by older packages.
  _extend: (target, source) => (typeof source === "object" ? Object.assign(target, source) : target),
  isArray: Array.isArray,
  isBoolean: hasType("boolean"),
  isBuffer: (value) => require("buffer").Buffer.isBuffer(value),
  isDate: types.isDate,
  isError: (value) => types.isNativeError(value) || value instanceof Error,
  isFunction: hasType("function"),
  isNull: (value) => value === null,
  isNullOrUndefined: (value) => value === null || value === undefined,
  isNumber: hasType("number"),
  isObject: (value) => typeof value === "object" && value !== null,
  isPrimitive: (value) => Object(value) !== value,
  isRegExp: types.isRegExp,
  isString: hasType("string"),
  isSymbol: hasType("symbol"),
  isUndefined: hasType("undefined"),
};

const advice = "use an AbortController; there is no other thread to transfer it to";
unsupportedMembers(
  module.exports,
  "util",
  ["transferableAbortController", "transferableAbortSignal"],
  advice,
);
unsupportedMembers(
  module.exports,
  "util",
  ["MIMEParams", "MIMEType"],
  "use a package such as whatwg-mimetype",
);
unsupportedMembers(module.exports, "util", ["getSystemErrorMap"], "use getSystemErrorName");
unsupportedMembers(module.exports, "util", ["log"], "use console.log");
