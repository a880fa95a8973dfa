// node:querystring

const { nodeError, unsupportedMembers } = require("errors");

const DEFAULT_MAX_KEYS = 1000;

function escape(value) {
  const text = `${value}`;
  if (!text.isWellFormed()) throw nodeError(URIError, "ERR_INVALID_URI", "URI malformed");
  return encodeURIComponent(text);
}

// A stray "%" stays as it is, and bytes that are not UTF-8 become U+FFFD.
function unescape(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return host.native("url.percentDecode", `${text}`.toWellFormed());
  }
}

function valueText(value) {
  const hasText = ["string", "bigint", "boolean"].includes(typeof value) || Number.isFinite(value);
  return hasText ? `${value}` : "";
}

function stringify(object, separator, equals, options) {
  if (typeof object !== "object" || object === null) return "";
  const encode = options?.encodeURIComponent ?? querystring.escape;
  const pairs = Object.entries(object).flatMap(([key, values]) => {
    const lead = encode(key) + (equals || "=");
    return Array.from(Array.isArray(values) ? values : [values], (value) => lead + encode(valueText(value)));
  });
  return pairs.join(separator || "&");
}

function parse(text, separator, equals, options) {
  const result = Object.create(null);
  if (typeof text !== "string") return result;
  equals = `${equals || "="}`;
  const maxKeys = options?.maxKeys ?? DEFAULT_MAX_KEYS;
  const limit = maxKeys > 0 && maxKeys < text.length ? maxKeys : undefined;
  const custom = options?.decodeURIComponent;
  const decode = (part) => {
    try {
      return custom ? custom(part.replaceAll("+", "%20")) : querystring.unescape(part.replaceAll("+", " "));
    } catch {
      return unescape(part.replaceAll("+", " "));
    }
  };
  for (const pair of text.split(`${separator || "&"}`, limit)) {
    if (pair === "") continue;
    const at = pair.indexOf(equals);
    const key = decode(at < 0 ? pair : pair.slice(0, at));
    const value = at < 0 ? "" : decode(pair.slice(at + equals.length));
    if (!(key in result)) result[key] = value;
    else if (Array.isArray(result[key])) result[key].push(value);
    else result[key] = [result[key], value];
  }
  return result;
}

const querystring = { decode: parse, encode: stringify, escape, parse, stringify, unescape };
module.exports = unsupportedMembers(querystring, "querystring", ["unescapeBuffer"]);
