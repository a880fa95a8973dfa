// What each kind of object looks like, apart from its named properties. A shape has:
//   title        text that stands alone if there is nothing else to show: "[Function: f]", a date, a stack
//   open, close  the brackets, with the class's name before the first
//   keys         the properties to show
//   items()      prints its contents; null if it has none
//   isList       whether the contents may be set in columns

const reflect = require("inspect/reflect");
const { more, plural } = require("inspect/text");

const { getOwnPropertyDescriptor } = Object;
const { TYPED_ARRAY, lookUp, slot } = reflect;

// Finding an array's named properties means listing all its indices, so longer arrays show none.
const MAX_LISTED_LENGTH = 10_000;
const MAX_DECIMAL_BYTES = 32;
const MAX_HOLE_SCAN = 64;
const MIN_LISTED_INDICES = 2048;

// "Map(2) ", "Foo [tag] " or "[Object: null prototype] ".
function label({ name, tag }, kind, size = "") {
  const lead = name === null ? `[${kind}${size}: null prototype] ` : `${name}${size} `;
  return tag === "" || tag === (name ?? kind) ? lead : `${lead}[${tag}] `;
}

const tagSuffix = (name, tag) => (tag === "" || tag === name ? "" : ` [${tag}]`);

function braces(open, keys, items = null) {
  return { title: "", open: `${open}{`, close: "}", keys, items, isList: false };
}

function titled(title, keys) {
  return { title, open: "{", close: "}", keys, items: null, isList: false };
}

function list(open, keys, items, startsWithNumbers) {
  return { title: "", open: `${open}[`, close: "]", keys, items, isList: true, startsWithNumbers };
}

function namedKeys(printer, object, length) {
  if (length > MAX_LISTED_LENGTH)
    return printer.options.showHidden && Array.isArray(object) ? ["length"] : [];
  const keys = printer.keysOf(object, length + printer.roomForKeys);
  return keys.slice(reflect.countIndices(keys));
}

// The first index at or after `from` that holds something, or the array's length. At most `passed` lie before it.
function skipHoles(printer, array, from, passed) {
  const scanEnd = Math.min(array.length, from + MAX_HOLE_SCAN);
  for (let i = from; i < scanEnd; i++) if (Object.hasOwn(array, i)) return i;
  if (scanEnd === array.length) return scanEnd;
  let limit = MIN_LISTED_INDICES;
  while (limit <= passed) limit *= 8; // in few steps, as each goes through the whole array
  const keys = printer.keysOf(array, limit);
  let [low, high] = [0, keys.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (reflect.isIndex(keys[middle]) && keys[middle] < from) low = middle + 1;
    else high = middle;
  }
  return reflect.isIndex(keys[low]) ? Number(keys[low]) : array.length;
}

function arrayItems(printer, array, length) {
  const items = [];
  let index = 0;
  while (index < length && printer.hasRoomAfter(items.length)) {
    const property = getOwnPropertyDescriptor(array, index);
    if (property !== undefined) {
      items.push(printer.propertyValue(array, property, 2));
      index++;
    } else {
      const next = Math.max(skipHoles(printer, array, index, items.length), index + 1);
      items.push(printer.token(`<${plural(next - index, "empty item")}>`, "undefined"));
      index = next;
    }
  }
  if (index < length) items.push(more(length - index, "item"));
  return items;
}

function arrayShape(printer, array, identity) {
  const { length } = array;
  const isPlain = identity.name === "Array" && identity.tag === "";
  const startsWithNumbers = (count) => {
    for (let i = 0; i < count; i++) {
      const type = typeof getOwnPropertyDescriptor(array, i)?.value;
      if (type !== "number" && type !== "bigint") return false;
    }
    return true;
  };
  return list(
    isPlain ? "" : label(identity, "Array", `(${length})`),
    namedKeys(printer, array, length),
    length === 0 ? null : () => arrayItems(printer, array, length),
    startsWithNumbers,
  );
}

function typedArrayShape(printer, array, identity) {
  const length = slot(TYPED_ARRAY, "length", array);
  const { showHidden } = printer.options;
  const items = () => {
    const entries = arrayItems(printer, array, length);
    if (!showHidden) return entries;
    entries.push(`[BYTES_PER_ELEMENT]: ${printer.child(lookUp(identity.chain, "BYTES_PER_ELEMENT"))}`);
    for (const key of ["length", "byteLength", "byteOffset", "buffer"]) {
      entries.push(`[${key}]: ${printer.child(slot(TYPED_ARRAY, key, array))}`);
    }
    return entries;
  };
  const open = label(identity, identity.className, `(${length})`);
  const keys = namedKeys(printer, array, length);
  return list(open, keys, length > 0 || showHidden ? items : null, (count) => count <= length);
}

// Such as "Buffer(40) <00ff10...>", if this is more than a few bytes.
function hexOf(printer, array, className, chain) {
  if (className !== "Uint8Array" && className !== "Uint8ClampedArray") return undefined;
  const [length, buffer, offset] = ["length", "buffer", "byteOffset"].map((key) => slot(TYPED_ARRAY, key, array));
  if (length <= MAX_DECIMAL_BYTES) return undefined;
  const shown = Math.min(length, Math.max(printer.room >> 1, MAX_DECIMAL_BYTES));
  const digits = printer.token(new Uint8Array(buffer, offset, shown).toHex());
  const rest = shown < length ? ` ${more(length - shown, "byte")}` : "";
  return `${reflect.classNameIn(chain) ?? className}(${length}) <${digits}${rest}>`;
}

// Prints what an iterator gives, as far as there is room.
function iteratedItems(printer, iterator, size, print) {
  const items = [];
  for (const item of iterator) {
    if (!printer.hasRoomAfter(items.length)) break;
    items.push(print(item));
  }
  if (items.length < size) items.push(more(size - items.length, "item"));
  return items;
}

function collectionShape(printer, collection, identity) {
  const isMap = identity.className === "Map";
  const { prototype } = isMap ? Map : Set;
  const size = slot(prototype, "size", collection);
  const print = ([key, value]) => printer.child(key) + (isMap ? ` => ${printer.child(value)}` : "");
  const items = () => iteratedItems(printer, prototype.entries.call(collection), size, print);
  const open = label(identity, identity.className, `(${size})`);
  return braces(open, printer.keysOf(collection), size === 0 ? null : items);
}

function opaqueShape(printer, object, identity) {
  const { className } = identity;
  const open = className.endsWith("Iterator") ? `[${className}] ` : label(identity, className);
  return braces(open, printer.keysOf(object), () => [printer.token("<items unknown>", "special")]);
}

function iteratorShape(printer, iterator, identity) {
  const parts = host.iteratorParts(iterator);
  if (parts === null) return opaqueShape(printer, iterator, identity);
  const [collection, kind] = parts;
  const { name, prototype } = identity.className === "Map Iterator" ? Map : Set;
  const size = slot(prototype, "size", collection);
  const copy = prototype[["keys", "values", "entries"][kind]].call(collection);
  const items = () => iteratedItems(printer, copy, size, (item) => printer.child(item));
  return braces(`[${name} ${kind === 2 ? "Entries" : "Iterator"}] `, printer.keysOf(iterator), items);
}

function bufferShape(printer, buffer, identity) {
  const length = slot(ArrayBuffer.prototype, "byteLength", buffer);
  const contents = () => {
    if (slot(ArrayBuffer.prototype, "detached", buffer)) return printer.token("(detached)", "special");
    const shown = Math.min(length, printer.options.maxArrayLength, Math.ceil(printer.room / 3));
    const hex = Array.from(new Uint8Array(buffer, 0, shown), (byte) => byte.toString(16).padStart(2, "0"));
    if (shown < length) hex.push(more(length - shown, "byte"));
    return `${printer.token("[Uint8Contents]", "special")}: <${printer.token(hex.join(" "))}>`;
  };
  const items = () => [contents(), `byteLength: ${printer.child(length)}`];
  return braces(label(identity, identity.className), printer.keysOf(buffer), items);
}

function dataViewShape(printer, view, identity) {
  const buffer = slot(DataView.prototype, "buffer", view);
  const extent = (key) => {
    try {
      return slot(DataView.prototype, key, view);
    } catch {
      return 0; // Its buffer was detached or has shrunk.
    }
  };
  const items = () => [
    ...["byteLength", "byteOffset"].map((key) => `${key}: ${printer.child(extent(key))}`),
    `buffer: ${printer.child(buffer)}`,
  ];
  return braces(label(identity, "DataView"), printer.keysOf(view), items);
}

function promiseShape(printer, promise, identity) {
  const items = () => {
    const [state, value] = host.promiseState(promise);
    if (state === "pending") return [printer.token("<pending>", "special")];
    return [
      (state === "rejected" ? `${printer.token("<rejected>", "special")} ` : "") + printer.child(value),
    ];
  };
  return braces(label(identity, "Promise"), printer.keysOf(promise), items);
}

function dateShape(printer, date, identity) {
  const time = Date.prototype.getTime.call(date);
  const text = Number.isNaN(time) ? "Invalid Date" : Date.prototype.toISOString.call(date);
  return literalShape(printer, date, identity, text, "date");
}

function regExpShape(printer, regExp, identity) {
  return literalShape(printer, regExp, identity, `/${reflect.regExpParts(regExp).join("/")}`, "regexp");
}

function literalShape(printer, object, identity, text, style) {
  const lead = label(identity, identity.className);
  const keys = printer.keysOf(object);
  const title = lead === `${identity.className} ` ? text : lead + text;
  return titled(printer.token(title, keys.length === 0 ? style : undefined), keys);
}

function boxShape(printer, box, { className, name, tag }) {
  const value = reflect.unbox(box, className);
  const keys = className === "String" ? namedKeys(printer, box, value.length) : printer.keysOf(box);
  const subclass = name === className ? "" : ` (${name ?? "null prototype"})`;
  const title = `[${className}${subclass}: ${printer.uncolored(value)}]${tagSuffix(name, tag)}`;
  return titled(printer.token(title, keys.length === 0 ? typeof value : undefined), keys);
}

function isClass(fn) {
  if (getOwnPropertyDescriptor(fn, "prototype")?.writable !== false) return false;
  return Function.prototype.toString.call(fn).startsWith("class");
}

function functionShape(printer, fn, { className, name, tag, chain }) {
  const ownName = Object.hasOwn(fn, "name") ? reflect.functionName(fn) : "";
  const tagged = tagSuffix(name, tag);
  let title;
  if (isClass(fn)) {
    const parent = chain.length > 1 ? reflect.functionName(chain[1]) : "[null prototype]";
    title = `[class ${ownName || "(anonymous)"}${tagged}${parent && ` extends ${parent}`}]`;
  } else {
    const kind = /^(Async)?(Generator)?Function$/.test(className) ? className : "Function";
    const orphaned = name === null ? " (null prototype)" : "";
    title = `[${kind}${orphaned}${ownName ? `: ${ownName}` : " (anonymous)"}]`;
    title += (name === null || name === kind ? "" : ` ${name}`) + tagged;
  }
  const keys = printer.keysOf(fn);
  return titled(printer.token(title, keys.length === 0 ? "special" : undefined), keys);
}

function errorShape(printer, error, identity) {
  const { text, keys } = require("inspect/error").describeError(printer, error, identity);
  return titled(printer.indented(printer.token(text)), keys);
}

function argumentsShape(printer, object) {
  return braces("[Arguments] ", printer.keysOf(object));
}

function objectShape(printer, object, identity) {
  const { name, tag, chain } = identity;
  if (chain.includes(Error.prototype, 1)) return errorShape(printer, object, identity);
  const open = name === "Object" && tag === "" ? "" : label(identity, identity.kind);
  return braces(open, printer.keysOf(object));
}

// Only for `showProxy`.
function proxyShape(printer, parts) {
  const items = () => parts.map((part) => printer.child(part));
  return list("Proxy ", [], items, () => false);
}

const SHAPES = {
  __proto__: null,
  Object: objectShape,
  Array: arrayShape,
  Arguments: argumentsShape,
  Map: collectionShape,
  Set: collectionShape,
  WeakMap: opaqueShape,
  WeakSet: opaqueShape,
  "Map Iterator": iteratorShape,
  "Set Iterator": iteratorShape,
  ArrayBuffer: bufferShape,
  DataView: dataViewShape,
  Promise: promiseShape,
  Date: dateShape,
  RegExp: regExpShape,
  Error: errorShape,
  DOMException: errorShape,
};

function shapeOf(printer, object, identity) {
  const { className } = identity;
  let shape = typeof object === "function" ? functionShape : SHAPES[className];
  if (shape === undefined && className in reflect.BOXES) shape = boxShape;
  shape ??= reflect.isTypedArrayClass(className) ? typedArrayShape : objectShape;
  return shape(printer, object, identity);
}

module.exports = { hexOf, label, proxyShape, shapeOf };
