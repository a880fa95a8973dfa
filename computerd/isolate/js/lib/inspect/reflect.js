// Looks at objects without running their code: no getter is called and no proxy trap fires.

const { getOwnPropertyDescriptor, getOwnPropertySymbols, getPrototypeOf } = Object;
const { propertyIsEnumerable } = Object.prototype;

const MAX_CHAIN_LENGTH = 64;
const TYPED_ARRAY = getPrototypeOf(Uint8Array.prototype);
const COMMON_PROTOTYPES = new Set([Object.prototype, Array.prototype, Function.prototype, Error.prototype]);

const getterOf = (prototype, key) => getOwnPropertyDescriptor(prototype, key)?.get;

// Accessors of the engine's own that stand where other engines have plain data.
const HARMLESS_GETTERS = new Set([
  getterOf(Error.prototype, "stack"),
  getterOf(DOMException.prototype, "name"),
  getterOf(DOMException.prototype, "message"),
  getterOf(TYPED_ARRAY, Symbol.toStringTag),
]);

const isObject = (value) => (typeof value === "object" ? value !== null : typeof value === "function");
const isIndex = (key) => typeof key === "string" && String(key >>> 0) === key && key !== "4294967295";
const isTypedArrayClass = (className) => /^(Big|Int|Uint|Float).*Array$/.test(className);

// The object behind any number of proxies; null if one of them is revoked.
function unwrap(object) {
  while (object !== null && host.classOf(object) === "Proxy") object = host.proxyParts(object)?.[0] ?? null;
  return object;
}

function parentOf(object) {
  const parent = getPrototypeOf(object);
  return parent === null || COMMON_PROTOTYPES.has(parent) ? parent : unwrap(parent);
}

// The object and its prototypes, nearest first. Proxies can close the chain into a loop, hence the limit.
function chainOf(object) {
  const chain = [];
  for (let link = object; link !== null && chain.length < MAX_CHAIN_LENGTH; link = parentOf(link)) {
    chain.push(link);
  }
  return chain;
}

// What `chain[0][key]` would give, or undefined where that takes a getter.
function lookUp(chain, key) {
  for (let i = 0; i < chain.length; i++) {
    const property = getOwnPropertyDescriptor(chain[i], key);
    if (property === undefined) continue;
    if (property.get === undefined || !HARMLESS_GETTERS.has(property.get)) return property.value;
    try {
      return property.get.call(chain[0]);
    } catch {
      return undefined; // Something that only inherits from the class.
    }
  }
  return undefined;
}

const peek = (object, key) => lookUp(chainOf(unwrap(object)), key);

function functionName(fn) {
  const name = peek(fn, "name");
  return typeof name === "string" ? name : "";
}

// The name of the nearest class that `chain[0]` is an instance of, or null.
function classNameIn(chain) {
  for (let i = 1; i < chain.length; i++) {
    if (chain[i] === Object.prototype) return "Object";
    if (chain[i] === Array.prototype) return "Array";
    const constructor = getOwnPropertyDescriptor(chain[i], "constructor")?.value;
    if (typeof constructor !== "function") continue;
    const name = functionName(constructor);
    if (name !== "" && chain.includes(peek(constructor, "prototype"), 1)) return name;
  }
  return null;
}

const constructorName = (object) => classNameIn(chainOf(unwrap(object)));

// Own enumerable keys, symbols last.
function enumerableKeys(object) {
  const keys = Object.keys(object);
  for (const symbol of getOwnPropertySymbols(object)) {
    if (propertyIsEnumerable.call(object, symbol)) keys.push(symbol);
  }
  return keys;
}

// Own keys list indices first; this is the position of the first key that is not one.
function countIndices(keys) {
  let count = keys.length;
  while (count > 0 && !isIndex(keys[count - 1])) count--;
  return count;
}

// Reads a built-in accessor such as a Map's size, whatever the object or its class put in its place.
const slot = (prototype, key, object) => getterOf(prototype, key).call(object);

const BOXES = { __proto__: null, Number, String, Boolean, Symbol, BigInt };
const unbox = (object, className) => BOXES[className].prototype.valueOf.call(object);

const REGEXP_FLAGS = Object.entries({
  d: "hasIndices",
  g: "global",
  i: "ignoreCase",
  m: "multiline",
  s: "dotAll",
  u: "unicode",
  v: "unicodeSets",
  y: "sticky",
});

function regExpParts(regExp) {
  const flags = REGEXP_FLAGS.filter(([, key]) => slot(RegExp.prototype, key, regExp)).map(([flag]) => flag);
  return [slot(RegExp.prototype, "source", regExp), flags.join("")];
}

module.exports = {
  BOXES,
  TYPED_ARRAY,
  chainOf,
  classNameIn,
  constructorName,
  countIndices,
  enumerableKeys,
  functionName,
  isIndex,
  isObject,
  isTypedArrayClass,
  lookUp,
  parentOf,
  peek,
  regExpParts,
  slot,
  unbox,
  unwrap,
};
