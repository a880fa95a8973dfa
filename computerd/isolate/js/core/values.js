// Prepares values to leave the engine; isolate/values.py reads the result.
//
// A primitive or a Uint8Array goes as it is. Anything else is copied into a tree that JSON can hold,
// and goes as [json, hasTags, ...bytes and long strings]. What JSON cannot hold is {"\0": [tag, content]}.
// A tree takes many times the memory of its text, so a large one is written out batch by batch.
// A long list in a cell's value is first offered to isolate/columns.py, which is quicker.
const { apply, getPrototypeOf, setPrototypeOf } = Reflect;
const { keys } = Object;
const { isArray } = Array;
const { isView } = ArrayBuffer;
const { stringify } = JSON;
const { includes } = Array.prototype;
const { slice } = String.prototype;
const { toStringTag } = Symbol;
const ObjectPrototype = Object.prototype;
const ArrayPrototype = Array.prototype;
const { getTime } = Date.prototype;
const { forEach: forEachEntry } = Map.prototype;
const { forEach: forEachMember } = Set.prototype;
const sizeOfMap = Reflect.getOwnPropertyDescriptor(Map.prototype, "size").get;
const sizeOfSet = Reflect.getOwnPropertyDescriptor(Set.prototype, "size").get;
const bigintToString = BigInt.prototype.toString;

const TAG = "\0";
const TAGS = [TAG];
const MAX_DEPTH = 200;
const MAX_LIST_DEPTH = MAX_DEPTH - 32; // columns.py goes down so many levels more
const LONG_LIST = 100;
const MAX_DECLINED_LISTS = 8;
const LONG_TEXT = 2048; // from here on, a string is quicker to pass as it is than to escape
const BATCH = 1 << 16; // bytes, as `room` counts them
const HUGE_KEY_COUNT = 1 << 18; // driver.py knows which heaps are too small to hold such an object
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

// The JSON of a tree that was larger than one batch, in place of that tree. It also ends its parent's batch.
class Written {
  #text;

  constructor(text) {
    this.#text = text;
  }

  static is = (tree) => typeof tree === "object" && tree !== null && #text in tree;
  static textOf = (tree) => (Written.is(tree) ? tree.#text : stringify(tree));
}

const leastSize = (item) => (typeof item === "string" ? item.length || 1 : typeof item === "bigint" ? 1 : 8);
const withoutBrackets = (tree) => apply(slice, stringify(tree), [1, -1]);
const joined = (first, second) => (first === "" || second === "" ? first + second : first + "," + second);

// For columns.py: whether `copyObject` would copy only its fields. That no prototype is a proxy has been checked.
function isRecord(value) {
  const prototype = getPrototypeOf(value);
  return prototype === ObjectPrototype || prototype === null || !("toJSON" in value || toStringTag in value);
}

// The engine tells Python the length that a view was made with, although its buffer may since have been resized.
function asBytes(value) {
  if (!isView(value)) return value instanceof ArrayBuffer ? new Uint8Array(value) : undefined;
  const { buffer, byteLength } = value;
  if (byteLength === 0) return new Uint8Array(0); // it may be detached
  const isFixed = value instanceof Uint8Array && !buffer.resizable && !buffer.growable;
  return isFixed ? value : new Uint8Array(buffer, value.byteOffset, byteLength);
}

// Listing millions of keys takes much memory. So the first `checks` objects have their keys counted beforehand.
function encode(root, mode, limit, checks) {
  const out = ["", false];
  const ancestors = [];
  const arraysHaveToJson = "toJSON" in ArrayPrototype;
  // A lower bound of the size. It also bounds this walk, which shared parts could make exponential.
  let room = limit;
  let undefinedTag;
  let patience = mode === RESULT ? limit : 0; // how much more columns.py may read in vain, of lists that it declines

  function list(array) {
    if (arraysHaveToJson) setPrototypeOf(array, null);
    return array;
  }

  function tagged(tag, content) {
    out[1] = true;
    if (Written.is(content)) return new Written(`{${stringify(TAG)}:["${tag}",` + Written.textOf(content) + "]}");
    return { __proto__: null, [TAG]: list([tag, content]) };
  }

  function attached(tag, content) {
    out[out.length] = content;
    return tagged(tag, out.length - 1);
  }

  function copy(value, depth) {
    switch (typeof value) {
      case "string":
        room -= value.length || 1;
        return value.length < LONG_TEXT ? value : attached("text", value);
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
        return mode === RESULT ? (undefinedTag ??= tagged("undefined", 0)) : null;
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

  function copyObject(value, depth, mayConvert = true) {
    if (room < 0) throw new Refusal("", true);
    if (depth === MAX_DEPTH) {
      throw new Refusal(ancestors.includes(value) ? "a cycle" : `nesting deeper than ${MAX_DEPTH} levels`);
    }
    ancestors[depth++] = value;
    if (isArray(value)) return copyItems(value, depth);
    const prototype = getPrototypeOf(value);
    if (prototype !== ObjectPrototype && prototype !== null) {
      const special = copySpecial(value, depth, mayConvert);
      if (special !== undefined) return special;
    }
    if (checks-- > 0 && engine.mostKeys(value) > HUGE_KEY_COUNT && engine.leastKeyBytes(value) > room) {
      throw new Refusal("", true);
    }
    const names = keys(value);
    const asLists = (mode === RESULT && names.length >= LONG_LIST) || apply(includes, names, TAGS);
    return asLists ? copyAsLists(value, names, depth) : copyFields(value, names, depth);
  }

  // As its keys and its values: for an object that would be taken for a tag, or whose lists columns.py may read.
  function copyAsLists(value, names, depth) {
    const items = [];
    let count = 0;
    for (let i = 0; i < names.length; i++) {
      const item = value[names[i]];
      if (item === undefined && mode !== RESULT) continue;
      names[count] = names[i];
      items[count++] = item;
    }
    names.length = count;
    room += 16; // the two lists are ours
    return tagged("fields", copyItems([names, items], depth - 1));
  }

  function copyFields(value, names, depth) {
    let object = { __proto__: null };
    let text = "";
    let batchEnd = room - BATCH;
    for (let i = 0; i < names.length; i++) {
      const name = names[i];
      const item = value[name];
      if (item === undefined && mode !== RESULT) continue;
      room -= name.length;
      const tree = copy(item, depth);
      if (room >= batchEnd) {
        object[name] = tree;
        continue;
      }
      text = joined(written(text, object), stringify(name) + ":" + Written.textOf(tree));
      object = { __proto__: null };
      batchEnd = room - BATCH;
    }
    return text === "" ? object : new Written("{" + written(text, object) + "}");
  }

  // `text` and then the members of `batch`.
  function written(text, batch) {
    if (room < 0) throw new Refusal("", true);
    return joined(text, withoutBrackets(batch));
  }

  function copyItems(items, depth) {
    const { length } = items;
    if (length > room) throw new Refusal("", true);
    if (length >= LONG_LIST && patience > 0 && depth <= MAX_LIST_DEPTH) {
      const { 0: index, 1: size } = engine.readList(items, { __proto__: null, room, isRecord });
      if (index !== null) {
        room -= size;
        return tagged("list", index);
      }
      patience -= size + limit / MAX_DECLINED_LISTS;
    }
    let array = [];
    let text = "";
    let batchEnd = room - BATCH;
    for (let i = 0, first = 0; i < length; i++) {
      const tree = copy(items[i], depth);
      if (room >= batchEnd) {
        array[i - first] = tree;
        continue;
      }
      text = joined(written(text, list(array)), Written.textOf(tree));
      array = [];
      first = i + 1;
      batchEnd = room - BATCH;
    }
    return text === "" ? list(array) : new Written("[" + written(text, list(array)) + "]");
  }

  // The members of a Set, or the keys and values of a Map. They are listed first, as a getter could add more.
  function copyMembers(collection, isMap, depth) {
    const forEach = isMap ? forEachEntry : forEachMember;
    if (apply(isMap ? sizeOfMap : sizeOfSet, collection, []) > BATCH) {
      let left = room;
      apply(forEach, collection, [(item, key) => {
        left -= leastSize(item) + (isMap ? leastSize(key) : 0);
        if (left < 0) throw new Refusal("", true);
      }]);
    }
    const items = [];
    apply(forEach, collection, [(item, key) => {
      if (isMap) items[items.length] = key;
      items[items.length] = item;
    }]);
    return copyItems(items, depth);
  }

  // Undefined for an instance of a class whose own fields are all there is to it.
  function copySpecial(value, depth, mayConvert) {
    const bytes = asBytes(value);
    if (bytes !== undefined) {
      if (mode === RESULT && !(value instanceof Uint8Array) && value.length !== undefined) {
        if (value.length * leastSize(value[0]) > room) throw new Refusal("", true);
        return copyItems(value, depth);
      }
      room -= bytes.length;
      return attached("bytes", bytes);
    }
    if (mode !== RESULT) throw new Refusal(`an instance of ${value.constructor?.name || "a class"}`);
    const kind = engine.classOf(value);
    switch (kind) {
      case "Date":
        return tagged("date", copy(apply(getTime, value, []), depth));
      case "Map":
        return tagged("map", copyMembers(value, true, depth));
      case "Set":
        return tagged("set", copyMembers(value, false, depth));
    }
    const toJSON = mayConvert ? value.toJSON : undefined;
    if (typeof toJSON === "function") {
      // As in JSON, what it returns is not converted again: that may be the instance itself.
      const plain = apply(toJSON, value, [""]);
      return typeof plain === "object" && plain !== null ? copyObject(plain, depth - 1, false) : copy(plain, depth);
    }
    if (kind === "Object" && value[toStringTag] === undefined) return undefined;
    throw new Refusal("an object with hidden state");
  }

  const tree = copy(root, 0);
  if (room < 0) throw new Refusal("", true);
  out[0] = Written.textOf(tree);
  return out;
}

function prepare(value, mode, limit, checks = 0) {
  switch (typeof value) {
    case "string":
    case "boolean":
      return value;
    case "number":
      if (mode !== CALL) return value;
      return value - value === 0 ? value + 0 : null;
    case "object":
      if (value === null) return value;
      if (isView(value) && value instanceof Uint8Array) return asBytes(value);
      break;
    case "undefined":
      if (mode !== RESULT) return null;
  }
  return encode(value, mode, limit, checks);
}

module.exports = { RESULT, CALL, NATIVE, Refusal, prepare };
