// Walks a value and prints it. Every piece of text is paid for out of `room`; when that is spent, each
// open object closes with "... N more", so no value costs more time or memory than the room allows.

const { arrange, visibleLength } = require("inspect/layout");
const reflect = require("inspect/reflect");
const { hexOf, label, proxyShape, shapeOf } = require("inspect/shapes");
const { clip, escapeControls, more, paint, quote, styles } = require("inspect/text");

const CUSTOM = Symbol.for("nodejs.util.inspect.custom");
const MAX_DEPTH = 200;
const MIN_CLIPPED_LENGTH = 100;
const MIN_CACHED_KEYS = 64;
const MIN_PROPERTY_COST = 6; // a key and a value, as `token` charges them
const MIN_SPLIT_LENGTH = 17;
const BARE_KEY = /^[A-Za-z_]\w*$/;

function withSeparators(digits) {
  if (/[^-\d.]/.test(digits)) return digits;
  const [whole, fraction] = digits.split(".");
  const head = whole.startsWith("-") ? 1 : 0;
  const lead = head + ((whole.length - head) % 3 || 3);
  const grouped = whole.slice(0, lead) + whole.slice(lead).replace(/\d{3}/g, "_$&");
  return fraction === undefined ? grouped : `${grouped}.${fraction.replace(/\d{3}(?=\d)/g, "$&_")}`;
}

class Printer {
  // `budget` is { room }, shared with the printers that custom inspect functions start.
  constructor(options, budget, inspect) {
    this.options = options;
    this.budget = budget;
    this.inspect = inspect;
    this.indent = 0;
    this.ancestors = [];
    this.lastOpenedDepth = 0;
    this.replacementDepth = 0;
    this.circular = null; // object -> its number in "<ref *1>"
    this.longKeyLists = null;
  }

  get room() {
    return Math.max(this.budget.room, 0);
  }

  get roomForKeys() {
    return this.depthLeft < 0 ? 1 : Math.ceil(this.room / MIN_PROPERTY_COST);
  }

  hasRoomAfter(itemCount) {
    return itemCount < this.options.maxArrayLength && this.budget.room > 0;
  }

  clipped(text) {
    return text.length > MIN_CLIPPED_LENGTH ? clip(text, Math.max(this.room, MIN_CLIPPED_LENGTH)) : text;
  }

  // Pays for a piece of text, with its share of indentation and punctuation, and colours it.
  token(text, style) {
    text = this.clipped(text);
    this.budget.room -= text.length + this.indent + 2;
    return this.options.colors && style !== undefined ? paint(text, styles[style]) : text;
  }

  indented(text) {
    if (this.indent === 0) return text;
    const lines = text.split("\n", Math.ceil(this.room / this.indent) + MIN_CLIPPED_LENGTH);
    const kept = lines.reduce((length, line) => length + line.length + 1, -1);
    this.budget.room -= (lines.length - 1) * this.indent;
    const rest = kept < text.length ? more(text.length - kept, "character") : "";
    return lines.join(`\n${" ".repeat(this.indent)}`) + rest;
  }

  // The keys that there is room to print. A big object met many times is listed once.
  keysOf(object, limit = this.roomForKeys) {
    const known = this.longKeyLists?.get(object);
    if (known !== undefined && (known.omitted === 0 || known.keys.length >= limit)) return known.keys;
    const wanted = { symbols: true, hidden: this.options.showHidden };
    const found = host.firstKeys(object, limit + MIN_CACHED_KEYS, wanted);
    if (found.keys.length >= MIN_CACHED_KEYS) (this.longKeyLists ??= new Map()).set(object, found);
    return found.keys;
  }

  // How many of the object's keys `keysOf` left out.
  unlistedKeys(object) {
    return this.longKeyLists?.get(object)?.omitted ?? 0;
  }

  print(value) {
    switch (typeof value) {
      case "string":
        return this.string(value);
      case "number":
        return this.token(this.digits(Object.is(value, -0) ? "-0" : `${value}`), "number");
      case "bigint":
        return this.bigInt(value);
      case "object":
      case "function":
        return value === null ? this.token("null", "null") : this.object(value);
      default:
        return this.token(String(value), typeof value);
    }
  }

  child(value, indent = 2) {
    this.indent += indent;
    const text = this.print(value);
    this.indent -= indent;
    return text;
  }

  uncolored(primitive) {
    const printer = new Printer({ ...this.options, colors: false }, { room: this.room }, this.inspect);
    return printer.child(primitive, this.indent);
  }

  digits(text) {
    return this.options.numericSeparator ? withSeparators(text) : text;
  }

  // Finding the digits takes more than linear time, and is charged that way.
  bigInt(value) {
    const digits = require("big-digits").digitsOf(value);
    const text = this.token(`${this.digits(digits)}n`, "bigint");
    this.budget.room -= Math.floor(digits.length ** 2 / 2000);
    return text;
  }

  // A string too long for its line is cut after each newline, as a sum of literals.
  string(text) {
    const { breakLength, compact, maxStringLength } = this.options;
    let length = Math.min(text.length, maxStringLength, Math.max(this.budget.room, MIN_CLIPPED_LENGTH));
    const splits = compact !== true && length >= MIN_SPLIT_LENGTH && length > breakLength - this.indent - 4;
    const literals = [];
    let start = 0;
    const shown = host.sliceOf(text, 0, length);
    do {
      const end = (splits && shown.indexOf("\n", start) + 1) || length;
      const literal = quote(shown.slice(start, end));
      this.budget.room -= literal.length + this.indent + 2;
      literals.push(this.options.colors ? paint(literal, styles.string) : literal);
      start = end;
      if (this.budget.room <= 0) length = end;
    } while (start < length);
    const sum = literals.length === 1 ? literals[0] : literals.join(` +\n${" ".repeat(this.indent + 2)}`);
    return length < text.length ? sum + more(text.length - length, "character") : sum;
  }

  get depthLeft() {
    return Math.min(this.options.depth ?? Infinity, MAX_DEPTH) - this.ancestors.length;
  }

  object(value) {
    let object = value;
    let className = host.classOf(value);
    if (className === "Proxy") {
      object = reflect.unwrap(value);
      if (object === null) return this.token("<Revoked Proxy>", "special");
      if (this.options.showProxy) {
        if (this.depthLeft < 0) return this.token("Proxy [Array]", "special");
        return this.expand(value, proxyShape(this, host.proxyParts(value)));
      }
      className = host.classOf(object);
    }
    const chain = reflect.chainOf(object);
    const hex = this.options.bytesAsHex && hexOf(this, object, className, chain);
    if (hex) return hex;
    const custom = this.options.customInspect ? this.custom(value, chain) : undefined;
    if (custom !== undefined) return custom;
    if (this.ancestors.includes(object)) {
      this.circular ??= new Map();
      if (!this.circular.has(object)) this.circular.set(object, this.circular.size + 1);
      return this.token(`[Circular *${this.circular.get(object)}]`, "special");
    }

    const identity = this.identify(chain, className);
    const shape = shapeOf(this, object, identity);
    if (shape.items === null && shape.keys.length === 0) {
      return shape.title || this.token(shape.open + shape.close);
    }
    if (this.depthLeft >= 0) return this.expand(object, shape);
    if (className === "RegExp") return shape.title;
    const name = label(identity, identity.kind).trimEnd();
    return this.token(identity.name === null ? name : `[${name}]`, "special");
  }

  identify(chain, className) {
    let name = reflect.classNameIn(chain);
    if (name === null && chain.length > 1) {
      const parent = reflect.classNameIn(chain.slice(1));
      const isEmpty = chain.length === 2 && this.keysOf(chain[1], 1).length === 0;
      name = `${className} <[${parent ?? "Object: null prototype"}]${isEmpty ? " {}" : ""}>`;
    }
    let tag = reflect.lookUp(chain, Symbol.toStringTag);
    if (typeof tag !== "string" || this.showsOwn(chain[0], Symbol.toStringTag)) tag = "";
    const kind = name === null && tag === "Module" ? tag : className;
    return { chain, className, kind, name: name && this.clipped(name), tag: this.clipped(tag) };
  }

  showsOwn(object, key) {
    const property = Object.getOwnPropertyDescriptor(object, key);
    return property !== undefined && (property.enumerable || this.options.showHidden);
  }

  // What the object's own inspect function makes of it, if it has one.
  custom(value, chain) {
    const method = reflect.lookUp(chain, CUSTOM);
    if (typeof method !== "function" || method === this.inspect) return undefined;
    const constructor = Object.getOwnPropertyDescriptor(chain[0], "constructor")?.value;
    if (typeof constructor === "function" && reflect.peek(constructor, "prototype") === chain[0])
      return undefined;

    const { colors, depth } = this.options;
    const stylize = (text, style) => (colors ? paint(text, styles[style]) : text);
    const room = this.budget.room;
    const depthLeft = depth === null ? null : depth - this.ancestors.length;
    const result = method.call(value, depthLeft, { ...this.options, stylize }, this.inspect);
    if (result === value) return undefined;
    if (reflect.isObject(result)) return this.replacement(result);
    // Nested calls have paid for text that is about to be paid for as a whole.
    const left = this.budget.room;
    this.budget.room = room;
    const text = this.indented(this.token(String(result)));
    this.budget.room = Math.min(this.budget.room, left);
    return text;
  }

  // An inspect function may answer with an object that has one too, without end.
  replacement(value) {
    if (this.replacementDepth >= MAX_DEPTH) return this.token("[Object]", "special");
    this.replacementDepth++;
    const text = this.print(value);
    this.replacementDepth--;
    return text;
  }

  expand(object, shape) {
    const { sorted } = this.options;
    const depth = this.ancestors.length;
    this.budget.room -= shape.open.length + 2 * this.indent + 4;
    this.lastOpenedDepth = depth;
    this.ancestors.push(object);
    const unlisted = shape.keys.length > 0 ? this.unlistedKeys(object) : 0;
    let items = shape.items === null ? [] : shape.items();
    const properties = [];
    const { keys } = shape;
    while (properties.length < keys.length && this.budget.room > 0) {
      properties.push(this.property(object, keys[properties.length], shape.isList));
    }
    this.ancestors.pop();

    const omitted = keys.length - properties.length + unlisted;
    const order = typeof sorted === "function" ? sorted : undefined;
    if (sorted && shape.isList) properties.sort(order);
    items = items.length === 0 ? properties : items.concat(properties);
    if (sorted && !shape.isList) items.sort(order);
    if (omitted > 0) items.push(more(omitted, "key"));

    if (this.circular?.has(object)) {
      const mark = this.token(`<ref *${this.circular.get(object)}>`, "special");
      if (this.options.compact === true) shape.open = `${mark} ${shape.open}`;
      else shape.title = `${mark} ${shape.title}`.trimEnd();
    }
    return arrange(items, shape, this.indent, this.lastOpenedDepth - depth, this.options);
  }

  property(object, key, inList) {
    // A custom inspect function may have deleted it meanwhile.
    const property = Object.getOwnPropertyDescriptor(object, key) ?? { enumerable: true };
    const name = this.propertyName(key, property.enumerable);
    const hangs = this.options.compact === true && !inList;
    const text = this.propertyValue(object, property, hangs ? 3 : 2);
    const ownLine = hangs && visibleLength(text, this.options) > this.options.breakLength;
    return `${name}:${ownLine ? `\n${" ".repeat(this.indent + 3)}` : " "}${text}`;
  }

  propertyName(key, enumerable) {
    if (typeof key === "symbol")
      return `[${this.token(escapeControls(this.clipped(String(key))), "symbol")}]`;
    if (key === "__proto__") return this.token("['__proto__']");
    if (!enumerable) return `[${this.token(escapeControls(this.clipped(key)))}]`;
    key = this.clipped(key);
    return BARE_KEY.test(key) ? this.token(key, "name") : this.token(quote(key), "string");
  }

  propertyValue(object, { get, set, value }, indent) {
    if (get === undefined && set === undefined) return this.child(value, indent);
    const kind = get === undefined ? "Setter" : set === undefined ? "Getter" : "Getter/Setter";
    const { getters } = this.options;
    const wanted = getters === true || getters === (set === undefined ? "get" : "set");
    if (get === undefined || !wanted) return this.token(`[${kind}]`, "special");
    try {
      value = get.call(object);
    } catch (error) {
      return this.token(`[${kind}: <Inspection threw (${error?.message})>]`, "special");
    }
    const text = this.child(value);
    if (typeof value === "object" && value !== null) return `${this.token(`[${kind}]`, "special")} ${text}`;
    return `${this.token(`[${kind}:`, "special")} ${text}${this.token("]", "special")}`;
  }
}

module.exports = { CUSTOM, Printer };
