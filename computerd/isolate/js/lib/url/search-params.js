// URLSearchParams, and its link to the URL that owns it.

const { printAs, missingArguments, iterateEntries, pairsOf, toText } = require("web-class");

const NEEDS_ESCAPE = /[^\w*.-]/;
const FORM_ESCAPES = { "!": "%21", "'": "%27", "(": "%28", ")": "%29", "~": "%7E" };

function encode(text) {
  if (!NEEDS_ESCAPE.test(text)) return text;
  return encodeURIComponent(text).replaceAll("%20", "+").replace(/[!'()~]/g, (match) => FORM_ESCAPES[match]);
}

function decode(text) {
  if (!text.includes("%")) return text;
  try {
    return decodeURIComponent(text);
  } catch {
    return host.native("url.percentDecode", text);
  }
}

function parse(query) {
  const pairs = [];
  for (const field of (query[0] === "?" ? query.slice(1) : query).replaceAll("+", " ").split("&")) {
    const equals = field.indexOf("=");
    if (equals >= 0) pairs.push([decode(field.slice(0, equals)), decode(field.slice(equals + 1))]);
    else if (field !== "") pairs.push([decode(field), ""]);
  }
  return pairs;
}

function matcher(name, value) {
  name = toText(name);
  if (value === undefined) return (pair) => pair[0] === name;
  value = toText(value);
  return (pair) => pair[0] === name && pair[1] === value;
}

// The owning URL's view. It asks for edits when it is read, so that appending in a loop stays linear.
const link = {};

class URLSearchParams {
  #pairs;
  #edited = false;

  static {
    link.reset = (params, search) => {
      params.#pairs = parse(search);
      params.#edited = false;
    };
    /** The new query if there were edits since the last call. */
    link.takeEdits = (params) => {
      if (!params.#edited) return undefined;
      params.#edited = false;
      return params.#serialize();
    };
  }

  constructor(init = undefined) {
    if (Object(init) === init) this.#pairs = pairsOf(init).map((pair) => [toText(pair[0]), toText(pair[1])]);
    else this.#pairs = init === undefined || init === null ? [] : parse(toText(init));
  }

  #serialize() {
    return this.#pairs.map((pair) => `${encode(pair[0])}=${encode(pair[1])}`).join("&");
  }

  get size() {
    return this.#pairs.length;
  }

  append(name, value) {
    if (arguments.length < 2) throw missingArguments("name", "value");
    this.#pairs.push([toText(name), toText(value)]);
    this.#edited = true;
  }

  set(name, value) {
    if (arguments.length < 2) throw missingArguments("name", "value");
    const entry = [toText(name), toText(value)];
    const first = this.#pairs.findIndex(matcher(entry[0]));
    if (first < 0) {
      this.#pairs.push(entry);
    } else {
      this.#pairs = this.#pairs.filter((pair, index) => index <= first || pair[0] !== entry[0]);
      this.#pairs[first] = entry;
    }
    this.#edited = true;
  }

  delete(name, value = undefined) {
    if (arguments.length < 1) throw missingArguments("name");
    const matches = matcher(name, value);
    this.#pairs = this.#pairs.filter((pair) => !matches(pair));
    this.#edited = true;
  }

  sort() {
    this.#pairs.sort((a, b) => (a[0] < b[0] ? -1 : Number(a[0] > b[0])));
    this.#edited = true;
  }

  get(name) {
    if (arguments.length < 1) throw missingArguments("name");
    return this.#pairs.find(matcher(name))?.[1] ?? null;
  }

  getAll(name) {
    if (arguments.length < 1) throw missingArguments("name");
    return this.#pairs.filter(matcher(name)).map((pair) => pair[1]);
  }

  has(name, value = undefined) {
    if (arguments.length < 1) throw missingArguments("name");
    return this.#pairs.some(matcher(name, value));
  }

  *entries() {
    for (let i = 0; i < this.#pairs.length; i++) yield this.#pairs[i].slice();
  }

  toString() {
    return this.#serialize();
  }
}

const MAX_PRINTED_PAIRS = 100;
const MAX_PRINTED_LINE = 80;

iterateEntries(URLSearchParams);
printAs(URLSearchParams, (params, show) => {
  const items = [...params.entries().take(MAX_PRINTED_PAIRS)].map((pair) => pair.map(show).join(" => "));
  if (params.size > items.length) items.push(`... ${params.size - items.length} more items`);
  const line = items.join(", ");
  if (line.length > MAX_PRINTED_LINE) return `{\n  ${items.join(",\n  ")} }`;
  return line === "" ? "{}" : `{ ${line} }`;
});

module.exports = { URLSearchParams, link };
