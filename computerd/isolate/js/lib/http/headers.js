// Headers.

const { invalidArgType } = require("errors");
const { printAs, missingArguments, iterateEntries, pairsOf } = require("web-class");

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const BLANKS = " \t\r\n";

function checkName(name) {
  name = `${name}`;
  if (!TOKEN.test(name)) throw new TypeError(`${JSON.stringify(name)} is an invalid header name`);
  return name.toLowerCase();
}

// The message leaves the value out: it may be a secret.
function checkValue(name, value) {
  value = `${value}`;
  let start = 0;
  let end = value.length;
  while (start < end && BLANKS.includes(value[start])) start++;
  while (start < end && BLANKS.includes(value[end - 1])) end--;
  value = value.slice(start, end);
  if (/[\0\r\n\u0100-\uffff]/.test(value)) {
    throw new TypeError(
      `The value of the header "${name}" holds a line break, NUL or a character above U+00FF`,
    );
  }
  return value;
}

/** Make `headers` read-only, as those of a fetched Response are. */
let lock;

class Headers {
  #values = new Map();
  #locked = false;

  static {
    lock = (headers) => {
      headers.#locked = true;
    };
  }

  constructor(init = {}) {
    if (Object(init) !== init) throw invalidArgType("init", "object", init);
    for (const [name, value] of pairsOf(init)) this.append(name, value);
  }

  #writable(name) {
    if (this.#locked) throw new TypeError("These headers are immutable");
    return checkName(name);
  }

  append(name, value) {
    if (arguments.length < 2) throw missingArguments("name", "value");
    name = this.#writable(name);
    value = checkValue(name, value);
    if (this.#values.has(name)) this.#values.get(name).push(value);
    else this.#values.set(name, [value]);
  }

  set(name, value) {
    if (arguments.length < 2) throw missingArguments("name", "value");
    name = this.#writable(name);
    this.#values.set(name, [checkValue(name, value)]);
  }

  delete(name) {
    this.#values.delete(this.#writable(name));
  }

  get(name) {
    name = checkName(name);
    return this.#values.get(name)?.join(name === "cookie" ? "; " : ", ") ?? null;
  }

  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  has(name) {
    return this.#values.has(checkName(name));
  }

  *entries() {
    for (const name of [...this.#values.keys()].sort()) {
      if (name === "set-cookie") yield* this.getSetCookie().map((value) => [name, value]);
      else if (this.#values.has(name)) yield [name, this.get(name)];
    }
  }
}

iterateEntries(Headers);
printAs(Headers, (headers, show) =>
  show(Object.fromEntries(headers.keys().map((name) => [name, headers.get(name)]))),
);

module.exports = { Headers, lock, TOKEN };
