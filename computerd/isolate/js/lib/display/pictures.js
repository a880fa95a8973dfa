// Finds images: in bytes, in SVG text, and in the results of imported MCP tools.

const { isObject } = require("inspect/reflect");

const SVG = "image/svg+xml";
const SIGNATURES = {
  __proto__: null,
  "image/png": /^\x89PNG\r\n\x1a\n/, // eslint-disable-line no-control-regex
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
};
const SVG_START = /^\s*(?:<\?xml[^>]*>\s*)?(?:<!(?:--[^]*?--|DOCTYPE[^>]*)>\s*){0,3}<svg[\s>]/;
const SVG_END = /<\/svg>\s*$/;
const LOOKED_AT = 500; // characters or bytes, at each end
const MAX_DEPTH = 4;
const MAX_VISITS = 2000;

const dataAt = (value, key) => Object.getOwnPropertyDescriptor(value, key)?.value;

function bytesOf(value) {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return isObject(value) && host.classOf(value) === "ArrayBuffer" ? new Uint8Array(value) : undefined;
}

// The MIME type that bytes or a string show themselves to have, if it is an image's.
function imageTypeOf(content) {
  const part = (start, end) =>
    typeof content === "string"
      ? host.sliceOf(content, start, end)
      : String.fromCharCode(...content.subarray(start, end));
  const length = content.length; // destructuring would join a sum of strings
  const head = part(0, Math.min(length, LOOKED_AT));
  if (SVG_START.test(head) && SVG_END.test(part(Math.max(length - LOOKED_AT, 0), length))) return SVG;
  if (typeof content === "string") return undefined;
  return Object.keys(SIGNATURES).find((type) => SIGNATURES[type].test(head));
}

function fromBase64(text) {
  try {
    return Uint8Array.fromBase64(text.replace(/^data:[\w/.+-]*;base64,/, ""));
  } catch {
    return undefined;
  }
}

// [type, content] for { mimeType, data | blob | text }, or an embedded resource that has such fields.
function pictureIn(item) {
  if (!isObject(item) || host.classOf(item) !== "Object") return undefined;
  const inner = dataAt(item, "type") === "resource" ? dataAt(item, "resource") : undefined;
  const holder = isObject(inner) && host.classOf(inner) === "Object" ? inner : item;
  const declared = dataAt(holder, "mimeType");
  const type = typeof declared === "string" ? /^image\/[\w.+-]{1,100}/i.exec(declared)?.[0].toLowerCase() : undefined;
  if (type === undefined && !["image", "resource"].includes(dataAt(item, "type"))) return undefined;
  const text = dataAt(holder, "text");
  if (type === SVG && typeof text === "string") return [SVG, text];
  const data = dataAt(holder, "data") ?? dataAt(holder, "blob");
  const bytes = typeof data === "string" ? fromBase64(data) : bytesOf(data);
  const found = bytes && (imageTypeOf(bytes) ?? type);
  return found ? [found, bytes] : undefined;
}

// The images near the top of a value, and a copy of the value with a short note in the place of each.
function separate(root) {
  const pictures = [];
  let visits = MAX_VISITS;
  function visit(value, depth) {
    if (!isObject(value)) return value;
    const picture = pictureIn(value);
    if (picture !== undefined) return `[image ${pictures.push(picture)}]`;
    const className = host.classOf(value);
    if (depth === MAX_DEPTH || visits === 0 || (className !== "Array" && className !== "Object")) return value;
    if (className === "Array" && value.length > visits) return value;
    const { keys, omitted } = host.firstKeys(value, visits);
    visits = Math.max(visits - keys.length, 0);
    if (omitted > 0) return value;
    const known = pictures.length;
    const members = keys.map((key) => [key, visit(dataAt(value, key), depth + 1)]);
    if (pictures.length === known) return value;
    return className === "Array" ? members.map(([, member]) => member) : Object.fromEntries(members);
  }
  return { rest: visit(root, 0), pictures };
}

module.exports = { bytesOf, dataAt, fromBase64, imageTypeOf, pictureIn, separate };
