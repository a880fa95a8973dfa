// What the web platform's classes share: a tag, Node's way of printing them, and the handling of arguments.

const INSPECT = Symbol.for("nodejs.util.inspect.custom");

/** Tag `Class`, and print an instance as `Name body`, where `body(instance, show)` is text. */
function printAs(Class, body) {
  function print(depth, options, inspect) {
    const name = this.constructor.name;
    if (depth !== null && depth < 0) return `[${name}]`;
    return `${name} ${body(this, (value) => inspect(value, { ...options, depth }))}`;
  }
  Object.defineProperties(Class.prototype, {
    [Symbol.toStringTag]: { value: Class.name, configurable: true },
    [INSPECT]: { value: print, configurable: true, writable: true },
  });
}

/** Print an instance as an object with these properties. */
function printFields(Class, names) {
  printAs(Class, (instance, show) => show(Object.fromEntries(names.map((name) => [name, instance[name]]))));
}

function missingArguments(...names) {
  const list = names.map((name) => `"${name}"`).join(" and ");
  const message = `The ${list} argument${names.length > 1 ? "s" : ""} must be specified`;
  return require("errors").nodeError(TypeError, "ERR_MISSING_ARGS", message);
}

const illegalConstructor = () =>
  require("errors").nodeError(TypeError, "ERR_ILLEGAL_CONSTRUCTOR", "Illegal constructor");

/** As the web converts an argument to text: a lone surrogate becomes U+FFFD. */
const toText = (value) => `${value}`.toWellFormed();

/** Give `Class` the methods that follow from `entries()`. */
function iterateEntries(Class) {
  // Not `this.entries`, which a subclass may define by `keys`.
  const { entries } = Class.prototype;
  const methods = {
    [Symbol.iterator]: entries,
    keys() {
      return entries.call(this).map((entry) => entry[0]);
    },
    values() {
      return entries.call(this).map((entry) => entry[1]);
    },
    forEach(callback, thisArg) {
      require("errors").expectType("callback", "function", callback);
      for (const [name, value] of entries.call(this)) callback.call(thisArg, value, name, this);
    },
  };
  for (const key of Reflect.ownKeys(methods)) {
    Object.defineProperty(Class.prototype, key, { value: methods[key], configurable: true, writable: true });
  }
}

/** The [name, value] pairs of an iterable of pairs, or of a plain record. */
function pairsOf(init) {
  if (init[Symbol.iterator] === undefined || init[Symbol.iterator] === null) return Object.entries(init);
  return [...init].map((item) => {
    const pair = typeof item === "object" && item?.[Symbol.iterator] ? [...item] : [];
    if (pair.length === 2) return pair;
    const message = "Each entry must be an iterable [name, value] pair";
    throw require("errors").nodeError(TypeError, "ERR_INVALID_TUPLE", message);
  });
}

module.exports = { printAs, printFields, illegalConstructor, missingArguments, toText, iterateEntries, pairsOf };
