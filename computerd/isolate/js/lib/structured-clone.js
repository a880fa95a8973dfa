// structuredClone. Containers are made empty and filled from a work list, so depth costs no stack.

const { invalidArgType } = require("errors");
const { TYPED_ARRAY, isObject, regExpParts, slot, unbox } = require("inspect/reflect");

const ERRORS = { __proto__: null, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
const TYPED_ARRAYS = {
  __proto__: null,
  ...{ Int8Array, Int16Array, Int32Array, BigInt64Array, Float16Array, Float32Array, Float64Array },
  ...{ Uint8Array, Uint8ClampedArray, Uint16Array, Uint32Array, BigUint64Array },
};

// Their state is private, so a copy of their properties would be an empty object.
const PLATFORM_CLASSES = new Set(
  `AbortController AbortSignal Blob CustomEvent Event EventTarget File Headers Module Request Response
  TextDecoder TextEncoder URL URLSearchParams`.split(/\s+/),
);

const refusal = (message) => new DOMException(message, "DataCloneError");

function uncloneable(value) {
  const { constructorName } = require("inspect/reflect");
  if (typeof value === "object")
    return refusal(`#<${constructorName(value) ?? "Object"}> could not be cloned.`);
  return refusal(`${require("inspect").inspect(value, { depth: -1 })} could not be cloned.`);
}

function define(object, key, value, enumerable) {
  Object.defineProperty(object, key, { value, enumerable, writable: true, configurable: true });
}

function copyBuffer(buffer) {
  const read = (key) => slot(ArrayBuffer.prototype, key, buffer);
  if (read("detached")) throw refusal("A detached ArrayBuffer could not be cloned.");
  const copy = new ArrayBuffer(
    read("byteLength"),
    read("resizable") ? { maxByteLength: read("maxByteLength") } : {},
  );
  new Uint8Array(copy).set(new Uint8Array(buffer));
  return copy;
}

class Cloner {
  copies = new Map();
  unfilled = []; // source, copy, fill method; repeated

  run(value) {
    const result = this.copyOf(value);
    const { unfilled } = this;
    while (unfilled.length > 0) unfilled.pop().call(this, unfilled.pop(), unfilled.pop());
    return result;
  }

  copyOf(value) {
    if (typeof value === "function" || typeof value === "symbol") throw uncloneable(value);
    if (typeof value !== "object" || value === null) return value;
    let copy = this.copies.get(value);
    if (copy === undefined) this.copies.set(value, (copy = this.create(value)));
    return copy;
  }

  later(fill, source, copy) {
    this.unfilled.push(copy, source, fill);
    return copy;
  }

  create(source) {
    const className = host.classOf(source);
    if (className === "Proxy" && source === require("process-env")) return this.later(this.fillObject, source, {});
    switch (className) {
      case "Object":
        if (
          Object.getPrototypeOf(source) !== Object.prototype &&
          PLATFORM_CLASSES.has(source[Symbol.toStringTag])
        ) {
          throw uncloneable(source);
        }
        return this.later(this.fillObject, source, {});
      case "Array":
        return this.later(this.fillArray, source, []);
      case "Map":
        return this.later(this.fillMap, source, new Map());
      case "Set":
        return this.later(this.fillSet, source, new Set());
      case "Error":
        return this.later(this.fillError, source, new (ERRORS[source.name] ?? Error)());
      case "DOMException":
        return new DOMException(source.message, source.name);
      case "Date":
        return new Date(Date.prototype.getTime.call(source));
      case "RegExp":
        return new RegExp(...regExpParts(source));
      case "Number":
      case "String":
      case "Boolean":
      case "BigInt":
        return Object(unbox(source, className));
      case "ArrayBuffer":
        return copyBuffer(source);
      case "DataView":
        return this.view(source, DataView, DataView.prototype, "byteLength");
      default:
        if (className in TYPED_ARRAYS)
          return this.view(source, TYPED_ARRAYS[className], TYPED_ARRAY, "length");
        throw uncloneable(source);
    }
  }

  view(source, View, prototype, lengthKey) {
    const read = (key) => slot(prototype, key, source);
    return new View(this.copyOf(read("buffer")), read("byteOffset"), read(lengthKey));
  }

  fillObject(source, copy, keys = Object.keys(source)) {
    for (let i = 0; i < keys.length; i++) {
      const key = keys[i];
      const value = this.copyOf(source[key]);
      // Assigning an inherited name such as __proto__ could run a setter.
      if (key in copy) define(copy, key, value, true);
      else copy[key] = value;
    }
  }

  fillArray(source, copy) {
    const { length } = source;
    this.fillObject(source, copy);
    copy.length = length;
  }

  fillMap(source, copy) {
    Map.prototype.forEach.call(source, (value, key) => copy.set(this.copyOf(key), this.copyOf(value)));
  }

  fillSet(source, copy) {
    Set.prototype.forEach.call(source, (value) => copy.add(this.copyOf(value)));
  }

  fillError(source, copy) {
    if (Object.hasOwn(source, "message")) define(copy, "message", `${source.message}`, false);
    define(copy, "stack", typeof source.stack === "string" ? source.stack : undefined, false);
    if (Object.hasOwn(source, "cause")) define(copy, "cause", this.copyOf(source.cause), false);
  }
}

function transferList(options) {
  if (options === undefined || options === null) return [];
  if (!isObject(options)) throw invalidArgType("options", "object", options);
  const { transfer = [] } = options;
  if (!isObject(transfer) || !transfer[Symbol.iterator])
    throw invalidArgType("options.transfer", "Array", transfer);
  const buffers = [...transfer];
  for (const buffer of buffers) {
    if (!isObject(buffer) || host.classOf(buffer) !== "ArrayBuffer") {
      throw refusal("Only an ArrayBuffer can be transferred.");
    }
    if (buffer.detached) throw refusal("A detached ArrayBuffer could not be transferred.");
  }
  if (new Set(buffers).size < buffers.length) throw refusal("The transfer list names an ArrayBuffer twice.");
  return buffers;
}

function structuredClone(value, options) {
  if (arguments.length === 0) throw require("web-class").missingArguments("value");
  const buffers = transferList(options);
  const copy = new Cloner().run(value);
  // Detached last, so that a failed clone leaves them usable.
  for (const buffer of buffers) buffer.transfer(0);
  return copy;
}

module.exports = { structuredClone };
