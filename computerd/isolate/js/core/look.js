// Variables and completions. This runs in a throwaway fork with no bridge.
const { scope, userNames } = require("core/scope");
const { inspectWithin } = require("inspect");

const MAX_PREVIEW = 120;
const PREVIEW_ROOM = 10_000; // enough that it does not change how a preview starts
const MAX_NAMES = 10_000;
const MAX_SEARCHED_KEYS = 100_000;
const IDENTIFIER = /^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u;
const PREVIEW = { depth: 1, maxArrayLength: 10, maxStringLength: 80, breakLength: Infinity, customInspect: false };

const read = (name) => (name in scope ? scope[name] : globalThis[name]);
const isProxy = (value) => host.classOf(value) === "Proxy";

// Up the prototype chain, stopping short of anything that would run the user's code.
function* chain(value) {
  const start = Object(typeof value === "string" ? "" : value); // boxing could copy a huge string
  for (let holder = start; holder !== null && !isProxy(holder); ) {
    yield holder;
    holder = Object.getPrototypeOf(holder);
  }
}

function property(value, name) {
  for (const holder of chain(value)) {
    const found = Object.getOwnPropertyDescriptor(holder, name);
    if (found) return found.value;
  }
  return undefined;
}

function typeOf(value) {
  if (value === null) return "null";
  if (typeof value !== "object") return typeof value;
  const name = property(property(value, "constructor"), "name");
  return typeof name === "string" && name ? name : host.classOf(value);
}

function preview(value) {
  const options = { ...PREVIEW, customInspect: ArrayBuffer.isView(value) };
  const text = inspectWithin(value, options, PREVIEW_ROOM).replace(/\s*\n\s*/g, " ");
  return text.length > MAX_PREVIEW ? `${text.slice(0, MAX_PREVIEW - 1)}…` : text;
}

function namesOf(value) {
  const names = [];
  if (value === undefined || value === null) return names;
  for (const holder of chain(value)) {
    const indexed = Array.isArray(holder) || ArrayBuffer.isView(holder) || host.classOf(holder) === "String";
    const isLong = indexed && holder.length > MAX_NAMES;
    names.push(isLong ? ["length"] : host.firstKeys(holder, MAX_SEARCHED_KEYS, { hidden: true }).keys);
  }
  return names.flat();
}

exports.variables = () =>
  [...new Set([...userNames(), ...Object.keys(globalThis)])]
    .sort()
    .slice(0, MAX_NAMES)
    .map((name) => {
      const value = read(name);
      return [name, typeOf(value), preview(value)];
    });

exports.complete = (expression) => {
  const path = expression.split(/\??\./);
  const prefix = path.pop();
  const names = path.length
    ? namesOf(path.slice(1).reduce(property, read(path[0])))
    : [...userNames(), ...namesOf(globalThis)];
  const matching = names.filter((name) => name.startsWith(prefix) && IDENTIFIER.test(name));
  return [...new Set(matching)].sort().slice(0, MAX_NAMES);
};
