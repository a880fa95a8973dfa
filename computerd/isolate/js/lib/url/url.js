// URL. Python parses and edits; here an href, being canonical, is only cut into its parts.

const { URLSearchParams, link } = require("url/search-params");
const { printFields, missingArguments, toText } = require("web-class");

// In order: protocol, username, password, hostname, port, pathname, search, hash.
const CANONICAL =
  /^([^:]+:)(?:\/\/(?:([^:@/?#]*):?([^@/?#]*)@)?(\[[^\]]*\]|[^:/?#]*):?(\d*))?([^?#]*)([^#]*)(.*)/;
const HAS_ORIGIN = new Set(["http:", "https:", "ws:", "wss:", "ftp:"]);

const parse = (input, base) =>
  host.native("url.parse", toText(input), base === undefined ? null : toText(base));

function parseOrThrow(input, base) {
  const href = parse(input, base);
  if (href !== null) return href;
  const error = require("errors").nodeError(TypeError, "ERR_INVALID_URL", "Invalid URL");
  throw Object.assign(error, { input: `${input}` }, base === undefined ? {} : { base: `${base}` });
}

/** A bare "?" or "#" reads as nothing. */
const unlessBare = (text) => (text.length > 1 ? text : "");

class URL {
  #href;
  #parts;
  #params;

  constructor(input, base = undefined) {
    if (arguments.length < 1) throw missingArguments("url");
    this.#href = parseOrThrow(input, base);
  }

  static canParse(input, base = undefined) {
    if (arguments.length < 1) throw missingArguments("url");
    return parse(input, base) !== null;
  }

  static parse(input, base = undefined) {
    if (arguments.length < 1) throw missingArguments("url");
    const href = parse(input, base);
    return href === null ? null : new URL(href);
  }

  /** The href, with any edits made through `searchParams`. */
  #current() {
    const query = this.#params && link.takeEdits(this.#params);
    if (query !== undefined) this.#replace(host.native("url.update", this.#href, "search", query));
    return this.#href;
  }

  #replace(href) {
    this.#href = href;
    this.#parts = undefined;
  }

  #part(index) {
    const href = this.#current();
    return (this.#parts ??= CANONICAL.exec(href))[index] ?? "";
  }

  #update(part, value) {
    value = toText(value);
    this.#replace(host.native("url.update", this.#current(), part, value));
  }

  #resetParams() {
    if (this.#params) link.reset(this.#params, CANONICAL.exec(this.#href)[7]);
  }

  get href() {
    return this.#current();
  }

  set href(value) {
    this.#replace(parseOrThrow(value));
    this.#resetParams();
  }

  get origin() {
    if (HAS_ORIGIN.has(this.protocol)) return `${this.protocol}//${this.host}`;
    const inner = this.protocol === "blob:" ? URL.parse(this.pathname) : null;
    return inner?.protocol === "http:" || inner?.protocol === "https:" ? inner.origin : "null";
  }

  get protocol() {
    return this.#part(1);
  }

  set protocol(value) {
    this.#update("protocol", value);
  }

  get username() {
    return this.#part(2);
  }

  set username(value) {
    this.#update("username", value);
  }

  get password() {
    return this.#part(3);
  }

  set password(value) {
    this.#update("password", value);
  }

  get host() {
    const port = this.#part(5);
    return port === "" ? this.#part(4) : `${this.#part(4)}:${port}`;
  }

  set host(value) {
    this.#update("host", value);
  }

  get hostname() {
    return this.#part(4);
  }

  set hostname(value) {
    this.#update("hostname", value);
  }

  get port() {
    return this.#part(5);
  }

  set port(value) {
    this.#update("port", value);
  }

  get pathname() {
    // With no host, an href writes "/." before a path that starts with "//".
    const path = this.#part(6);
    return path.startsWith("/.//") ? path.slice(2) : path;
  }

  set pathname(value) {
    this.#update("pathname", value);
  }

  get search() {
    return unlessBare(this.#part(7));
  }

  set search(value) {
    this.#update("search", value);
    this.#resetParams();
  }

  get searchParams() {
    return (this.#params ??= new URLSearchParams(this.search));
  }

  get hash() {
    return unlessBare(this.#part(8));
  }

  set hash(value) {
    this.#update("hash", value);
  }

  toString() {
    return this.#current();
  }

  toJSON() {
    return this.#current();
  }
}

printFields(URL, [
  "href", "origin", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search",
  "searchParams", "hash",
]);

module.exports = { URL };
