// Prepares values to leave the engine; isolate/values.py reads the result.
//
// A primitive or a Uint8Array goes as it is. Anything else is copied into a tree that JSON can hold,
// and goes as [json, hasTags, ...bytes]. What JSON cannot hold is {"\0": [tag, content]}.
const { apply, getPrototypeOf, setPrototypeOf } = Reflect;
const { keys } = Object;
const { isArray } = Array;
const { isView } = ArrayBuffer;
const { stringify } = JSON;
const { toStringTag } = Symbol;
const ObjectPrototype = Object.prototype;
const ArrayPrototype = Array.prototype;
const { getTime } = Date.prototype;
const { forEach: forEachEntry } = Map.prototype;
const { forEach: forEachMember } = Set.prototype;
const bigintToString = BigInt.prototype.toString;

const TAG = "\0";
const MAX_DEPTH = 200;
const MAX_SAFE = Number.MAX_SAFE_INTEGER;

// The result of a cell keeps its types. Arguments of a call are normalized as JSON would. Those of
// a native function keep numbers exact.
const RESULT = 0;
const CALL = 1;
const NATIVE = 2;

class Refusal {
  constructor(reason, tooLarge = false) {
    this.reason = reason;
    this.tooLarge = tooLarge;
  }
}

function asBytes(value) {
  if (value instanceof Uint8Array) return value;
  if (isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return value instanceof ArrayBuffer ? new Uint8Array(value) : undefined;
}

function encode(root, mode, limit) {
  const out = ["", false];
  const ancestors = [];
  const arraysHaveToJson = "toJSON" in ArrayPrototype;
  // A lower bound of the size. It also bounds this walk, which shared parts could make exponential.
  let room = limit;

  function list(array) {
    if (arraysHaveToJson) setPrototypeOf(array, null);
    return array;
  }

  function tagged(tag, content) {
    out[1] = true;
    return { __proto__: null, [TAG]: list([tag, content]) };
  }

  function copy(value, depth) {
    switch (typeof value) {
      case "string":
        room -= value.length || 1;
        return value;
      case "number":
        room -= 8;
        if (value >= -MAX_SAFE && value <= MAX_SAFE && (value !== 0 || 1 / value > 0)) return value;
        if (mode === CALL && (value === 0 || value - value !== 0)) return value === 0 ? 0 : null;
        return tagged("number", value === 0 ? "-0" : `${value}`);
      case "boolean":
        room -= 8;
        return value;
      case "undefined":
        room -= 8;
        return mode === RESULT ? tagged("undefined", 0) : null;
      case "bigint": {
        if (mode === CALL) throw new Refusal("a BigInt");
        const digits = apply(bigintToString, value, [16]);
        room -= digits.length;
        return tagged(mode === RESULT ? "bigint" : "integer", digits);
      }
      case "object":
        room -= 8;
        return value === null ? null : copyObject(value, depth);
      default:
        throw new Refusal(`a ${typeof value}`);
    }
  }

  function copyObject(value, depth) {
    if (room < 0) throw new Refusal("", true);
    if (depth === MAX_DEPTH) {
      throw new Refusal(ancestors.includes(value) ? "a cycle" : `nesting deeper than ${MAX_DEPTH} levels`);
    }
    ancestors[depth++] = value;
    if (isArray(value)) return copyItems(value, depth);
    const prototype = getPrototypeOf(value);
    if (prototype !== ObjectPrototype && prototype !== null) {
      const special = copySpecial(value, depth);
      if (special !== undefined) return special;
    }
    const names = keys(value);
    const object = { __proto__: null };
    for (let i = 0; i < names.length; i++) {
      const name = names[i];
      const item = value[name];
      if (item === undefined && mode !== RESULT) continue;
      room -= name.length;
      object[name] = copy(item, depth);
    }
    if (object[TAG] === undefined) return object;
    return tagged("object", list(keys(object).map((name) => list([name, object[name]]))));
  }

  function copyItems(items, depth) {
    const { length } = items;
    if (length > room) throw new Refusal("", true);
    const array = [];
    for (let i = 0; i < length; i++) array[i] = copy(items[i], depth);
    return list(array);
  }

  // Undefined for an instance of a class whose own fields are all there is to it.
  function copySpecial(value, depth) {
    const bytes = asBytes(value);
    if (bytes !== undefined) {
      if (mode === RESULT && bytes !== value && value.length !== undefined) return copyItems(value, depth);
      room -= bytes.length;
      out[out.length] = bytes;
      return tagged("bytes", out.length - 1);
    }
    if (mode !== RESULT) throw new Refusal(`an instance of ${value.constructor?.name || "a class"}`);
    const items = [];
    switch (engine.classOf(value)) {
      case "Date":
        return tagged("date", copy(apply(getTime, value, []), depth));
      case "Map":
        apply(forEachEntry, value, [(item, key) => {
          items[items.length] = key;
          items[items.length] = item;
        }]);
        return tagged("map", copyItems(items, depth));
      case "Set":
        apply(forEachMember, value, [(item) => (items[items.length] = item)]);
        return tagged("set", copyItems(items, depth));
      case "Object":
        if (value[toStringTag] === undefined) return undefined;
    }
    throw new Refusal("an object with hidden state");
  }

  const tree = copy(root, 0);
  if (room < 0) throw new Refusal("", true);
  out[0] = stringify(tree);
  return out;
}

function prepare(value, mode, limit) {
  switch (typeof value) {
    case "string":
    case "boolean":
      return value;
    case "number":
      if (mode !== CALL) return value;
      return value - value === 0 ? value + 0 : null;
    case "object":
      if (value === null || (isView(value) && value instanceof Uint8Array)) return value;
      break;
    case "undefined":
      if (mode !== RESULT) return null;
  }
  return encode(value, mode, limit);
}

module.exports = { RESULT, CALL, NATIVE, Refusal, prepare };
