// Deep equality, strict and loose, by Node's rules.
// A pair of objects counts as equal from the moment it is queued, and any difference fails the whole
// comparison. That ends cycles, visits shared parts once, and needs no recursion.

const { BOXES, countIndices, enumerableKeys, regExpParts, unbox } = require("inspect/reflect");

const { propertyIsEnumerable, toString } = Object.prototype;
const { includes } = Array.prototype;

const WORD_BYTES = 4;
const LONG_LIST = 64; // from here on, asking whether a list has named properties is quicker than listing its keys

function fields(...names) {
  return (instance) => names.map((name) => instance[name]);
}

function blobState(blob) {
  const { Blob, bytesOfBlob } = require("buffer/blob");
  return [blob.type, blob.name, blob instanceof Blob && bytesOfBlob(blob)];
}

// Platform classes keep their state in private fields. By the class's tag, this reads what tells instances apart.
const PRIVATE_STATE = {
  __proto__: null,
  AbortSignal: fields("aborted", "reason"),
  Blob: blobState,
  CryptoKey: fields("type", "algorithm", "extractable", "usages"),
  CustomEvent: fields("type", "detail"),
  Event: fields("type"),
  File: blobState,
  FormData: (form) => [...form],
  Headers: (headers) => [...headers],
  KeyObject: (key) => key.export(),
  Request: fields("method", "url", "headers"),
  Response: fields("status", "statusText", "url", "headers"),
  TextDecoder: fields("encoding", "fatal", "ignoreBOM"),
  URL: String,
  URLSearchParams: String,
};

const isComposite = (value) => typeof value === "object" && value !== null;

function sameElements(a, b) {
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

function sameBytes(a, b) {
  if (a.byteLength !== b.byteLength) return false;
  if (a.byteLength === 0) return true;
  const [x, y] = [a, b].map((view) => (ArrayBuffer.isView(view) ? view : new Uint8Array(view)));
  const isAligned = x.byteOffset % WORD_BYTES === 0 && y.byteOffset % WORD_BYTES === 0;
  const wordCount = isAligned ? Math.floor(a.byteLength / WORD_BYTES) : 0;
  const done = wordCount * WORD_BYTES;
  const words = (view) => new Int32Array(view.buffer, view.byteOffset, wordCount);
  const rest = (view) => new Uint8Array(view.buffer, view.byteOffset + done, a.byteLength - done);
  return (wordCount === 0 || sameElements(words(x), words(y))) && sameElements(rest(x), rest(y));
}

// Equal for equal values, and seldom otherwise: it spares matching each member of a Set against all.
function fingerprint(value, strict, levels = 2) {
  if (typeof value === "function") return "";
  if (!isComposite(value)) {
    const number = strict || typeof value === "symbol" ? NaN : Number(value ?? 0); // loosely, 1 equals "1" and true
    return String(number === number ? number : value).slice(0, 64);
  }
  if (levels === 0 || ArrayBuffer.isView(value)) return "";
  if (host.classOf(value) === "Date") return `${Date.prototype.getTime.call(value)}`;
  const keys = Object.keys(value).sort().slice(0, 16);
  return keys.map((key) => fingerprint(value[key], strict, levels - 1)).join();
}

class Comparison {
  constructor(strict, outer) {
    this.strict = strict;
    this.outer = outer;
    this.partners = new Map(); // left object -> the first right object it met
    this.laterPartners = new Map(); // left object -> Set of the others
    this.queue = [];
  }

  isAssumed(a, b) {
    if (this.partners.get(a) === b || this.laterPartners.get(a)?.has(b)) return true;
    return this.outer !== undefined && this.outer.isAssumed(a, b);
  }

  run(a, b) {
    if (!this.expect(a, b)) return false;
    const { queue } = this;
    while (queue.length > 0) {
      const right = queue.pop();
      if (!this.compare(queue.pop(), right)) return false;
    }
    return true;
  }

  // Decides at once for primitives; queues objects.
  expect(a, b) {
    if (!isComposite(a) || !isComposite(b)) {
      if (this.strict) return Object.is(a, b);
      return !isComposite(a) && !isComposite(b) && (a == b || (a !== a && b !== b));
    }
    if (a === b || this.isAssumed(a, b)) return true;
    if (!this.partners.has(a)) this.partners.set(a, b);
    else this.laterPartners.set(a, (this.laterPartners.get(a) ?? new Set()).add(b));
    this.queue.push(a, b);
    return true;
  }

  // A comparison that may fail without failing this one.
  attempt(a, b) {
    return new Comparison(this.strict, this).run(a, b);
  }

  keysOf(object) {
    return this.strict ? enumerableKeys(object) : Object.keys(object);
  }

  compare(a, b) {
    if (this.strict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
    const tag = toString.call(a);
    if (tag !== toString.call(b) || Array.isArray(a) !== Array.isArray(b)) return false;
    if (Array.isArray(a)) return a.length === b.length && this.sameArrays(a, b);
    if (ArrayBuffer.isView(a)) return ArrayBuffer.isView(b) && this.sameViews(a, b, tag);
    if (tag !== "[object Object]" && !this.sameInternals(a, b, tag)) return false;
    return this.sameProperties(a, b);
  }

  sameArrays(a, b) {
    const { length } = a;
    // One key is "length". A hole could hide a named property from that count, and reads as undefined.
    const hasOnlyItems = (array) => host.mostKeys(array) === length + 1 && !includes.call(array, undefined);
    if (length < LONG_LIST || !hasOnlyItems(a) || !hasOnlyItems(b)) return this.sameProperties(a, b);
    for (let i = 0; i < length; i++) {
      const left = a[i];
      const right = b[i];
      if ((left !== right || left === 0) && !this.expect(left, right)) return false;
    }
    return true;
  }

  sameViews(a, b, tag) {
    const byValue = !this.strict && tag.includes("Float");
    if (!(byValue ? a.length === b.length && sameElements(a, b) : sameBytes(a, b))) return false;
    if (a.length >= LONG_LIST && host.mostKeys(a) === a.length && host.mostKeys(b) === a.length) return true;
    const named = (keys) => keys.slice(countIndices(keys));
    return this.sameProperties(a, b, named(this.keysOf(a)), named(this.keysOf(b)));
  }

  sameProperties(a, b, keys = this.keysOf(a), otherKeys = this.keysOf(b)) {
    if (keys.length !== otherKeys.length) return false;
    for (let i = 0; i < keys.length; i++) {
      const key = keys[i];
      if (key !== otherKeys[i] && !propertyIsEnumerable.call(b, key)) return false;
      const left = a[key];
      const right = b[key];
      if ((left !== right || left === 0) && !this.expect(left, right)) return false;
    }
    return true;
  }

  sameInternals(a, b, tag) {
    const className = host.classOf(a);
    if (a instanceof Error || className === "Error") {
      return ["name", "message", "cause", "errors"].every((key) => this.expect(a[key], b[key]));
    }
    if (className !== host.classOf(b)) return className === "Proxy" || host.classOf(b) === "Proxy";
    if (className in BOXES) return Object.is(unbox(a, className), unbox(b, className));
    switch (className) {
      case "Date":
        return Date.prototype.getTime.call(a) === Date.prototype.getTime.call(b);
      case "RegExp":
        return a.lastIndex === b.lastIndex && sameElements(regExpParts(a), regExpParts(b));
      case "ArrayBuffer":
        return sameBytes(a, b);
      case "Map":
      case "Set":
        return a.size === b.size && this.sameMembers(a, b, className === "Map");
      default: {
        const stateOf = PRIVATE_STATE[tag.slice("[object ".length, -1)];
        return stateOf === undefined || this.expect(stateOf(a), stateOf(b));
      }
    }
  }

  // Pairs each member of one collection with its own equal in the other, in any order.
  sameMembers(a, b, isMap) {
    const isSettled = (key) => {
      if (!a.has(key) || !b.has(key)) return false;
      return !isMap || (this.strict && !isComposite(key)) || Object.is(a.get(key), b.get(key));
    };
    const member = (collection, key) => (isMap ? [key, collection.get(key)] : key);
    const bucketOf = (key) => fingerprint(key, this.strict);

    const candidates = new Map();
    for (const key of b.keys()) {
      if (isSettled(key)) continue;
      const bucket = bucketOf(key);
      candidates.set(bucket, (candidates.get(bucket) ?? new Set()).add(member(b, key)));
    }
    for (const key of a.keys()) {
      if (isSettled(key)) {
        if (isMap && !this.expect(a.get(key), b.get(key))) return false;
      } else if (!this.takeEqual(member(a, key), candidates.get(bucketOf(key)) ?? [])) {
        return false;
      }
    }
    return true;
  }

  takeEqual(wanted, candidates) {
    for (const candidate of candidates) {
      if (this.attempt(wanted, candidate)) return candidates.delete(candidate);
    }
    return false;
  }
}

module.exports = {
  isDeepEqual: (a, b) => new Comparison(false).run(a, b),
  isDeepStrictEqual: (a, b) => new Comparison(true).run(a, b),
};
