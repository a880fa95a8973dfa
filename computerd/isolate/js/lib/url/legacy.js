// url.parse, url.format and url.resolve: Node's older, lenient reading of a URL.

const { nodeError, invalidArgType, expectType } = require("errors");
const querystring = require("querystring");
const { resolveParts, needsSlashes } = require("url/legacy-resolve");

const FIELDS = "protocol slashes auth host port hostname hash search query pathname path href".split(" ");
const BLANK = /[\0- \u00a0\ufeff]/;
const UNSAFE = /[\t\n\r "'<>\\^`{|}]/g;
const ENDS_HOST = /[ "%';<>\\^`{|}]|$/;
const NOT_IN_HOST = /[\0\t\n\r #%/:<>?@[\\\]^|]/;
const NOT_IN_ADDRESS = /[\0\t\n\r #%/<>?@\\^|]/;
const MAX_HOSTNAME_LENGTH = 255;

const percentEncode = (character) => (character === "'" ? "%27" : encodeURIComponent(character));
const isBracketed = (hostname) => hostname.startsWith("[") && hostname.endsWith("]");

function trim(text) {
  let [start, end] = [0, text.length];
  while (start < end && BLANK.test(text[start])) start++;
  while (start < end && BLANK.test(text[end - 1])) end--;
  return text.slice(start, end);
}

/** The text before the first match of `pattern`, and the text from there on. */
function cut(text, pattern) {
  const at = text.search(pattern);
  return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at)];
}

function checkHostname(hostname, input) {
  if (hostname === "" || hostname.length > MAX_HOSTNAME_LENGTH) return "";
  const lower = hostname.toLowerCase();
  const ascii =
    isBracketed(lower) || /^[\0-\x7f]*$/.test(lower) ? lower : host.native("url.domainToAscii", lower);
  if (ascii !== "" && !(isBracketed(lower) ? NOT_IN_ADDRESS : NOT_IN_HOST).test(ascii)) return ascii;
  throw Object.assign(nodeError(TypeError, "ERR_INVALID_URL", "Invalid URL"), { input });
}

/** Sets the parts before the path, and returns the rest. What cannot be in a host begins the path. */
function readAuthority(url, text, input) {
  const [written, path] = cut(text, /[/?#]/);
  const authority = written.replace(/[\t\n\r]/g, "");
  const at = authority.lastIndexOf("@");
  if (at >= 0) url.auth = decodeURIComponent(authority.slice(0, at));
  const [hostAndPort, stray] = cut(authority.slice(at + 1), ENDS_HOST);
  let [hostname, port] = cut(hostAndPort, /:\d*$/);
  let rest = stray + path;
  if (!isBracketed(hostname) && hostname.includes(":")) {
    rest = `/${cut(hostname, /:/)[1]}${rest}`;
    [hostname] = cut(hostname, /:/);
  }
  hostname = checkHostname(hostname, input);
  port = port.slice(1);
  if (port) url.port = port;
  url.host = port ? `${hostname}:${port}` : hostname;
  url.hostname = isBracketed(hostname) ? hostname.slice(1, -1) : hostname;
  return isBracketed(hostname) && !rest.startsWith("/") ? `/${rest}` : rest;
}

function readPath(url, text, parseQuery) {
  const [path, hash] = cut(text, /#/);
  const [pathname, search] = cut(path, /\?/);
  url.hash = hash || null;
  url.search = search || null;
  if (parseQuery) url.query = querystring.parse(search.slice(1));
  else if (search) url.query = search.slice(1);
  url.pathname = pathname || (needsSlashes(url.protocol) && url.hostname ? "/" : null);
  url.path = (url.pathname ?? "") + search || null;
}

function hostOf({ auth, host: hostAndPort, hostname, port }) {
  const user = auth ? `${encodeURIComponent(auth).replaceAll("%3A", ":")}@` : "";
  if (hostAndPort) return user + hostAndPort;
  if (!hostname) return "";
  const name = hostname.includes(":") && !isBracketed(hostname) ? `[${hostname}]` : hostname;
  return port ? `${user}${name}:${port}` : user + name;
}

const withPrefix = (prefix, text) => (text && text[0] !== prefix ? prefix + text : text);

function formatParts(url) {
  const protocol = url.protocol ? url.protocol.replace(/:?$/, ":") : "";
  const query = typeof url.query === "object" ? querystring.stringify(url.query) : "";
  const search = withPrefix("?", url.search || (query && `?${query}`)).replaceAll("#", "%23");
  let pathname = `${url.pathname || ""}`.replace(/[#?]/g, percentEncode);
  let authority = hostOf(url);
  if (url.slashes || (authority && needsSlashes(protocol))) {
    authority = `//${authority}`;
    pathname = withPrefix("/", pathname);
  } else if (protocol === "file:") {
    authority = "//";
  }
  return protocol + authority + pathname + search + withPrefix("#", url.hash || "");
}

class Url {
  constructor() {
    for (const name of FIELDS) this[name] = null;
  }

  parse(input, parseQuery, slashesDenoteHost) {
    expectType("url", "string", input);
    const [front, back] = cut(trim(input), /[?#]/);
    let rest = front.replaceAll("\\", "/") + back;
    // A plain path is left as it was written.
    if (!slashesDenoteHost && !front.includes("@") && /^\/(?!\/\/)[^\s#]*$/.test(rest)) {
      readPath(this, rest, parseQuery);
      this.href = rest;
      return this;
    }
    this.protocol = /^[a-z\d.+-]+:/i.exec(rest)?.[0].toLowerCase() ?? null;
    rest = rest.slice(this.protocol?.length);
    if (this.protocol !== "javascript:") {
      const mayHaveHost = slashesDenoteHost || this.protocol || /^\/\/[^@/]+@[^@/]/.test(rest);
      if (mayHaveHost && rest.startsWith("//")) [this.slashes, rest] = [true, rest.slice(2)];
      if (this.slashes || (this.protocol && !needsSlashes(this.protocol)))
        rest = readAuthority(this, rest, input);
      rest = rest.replace(UNSAFE, percentEncode);
    }
    readPath(this, rest, parseQuery);
    this.href = this.format();
    return this;
  }

  format() {
    return formatParts(this);
  }

  resolveObject(relative) {
    const url = Object.assign(new Url(), resolveParts(this, parse(relative, false, true)));
    url.path = (url.pathname ?? "") + (url.search ?? "") || null;
    url.href = url.format();
    return url;
  }

  resolve(relative) {
    return this.resolveObject(relative).href;
  }
}

function parse(url, parseQuery, slashesDenoteHost) {
  return url instanceof Url ? url : new Url().parse(url, parseQuery, slashesDenoteHost);
}

function format(url) {
  if (typeof url === "string") return parse(url).format();
  if (typeof url !== "object" || url === null) throw invalidArgType("urlObject", ["object", "string"], url);
  return formatParts(url);
}

module.exports = {
  Url,
  parse,
  format,
  resolve: (base, relative) => parse(base, false, true).resolve(relative),
  resolveObject: (base, relative) => (base ? parse(base, false, true).resolveObject(relative) : relative),
};
