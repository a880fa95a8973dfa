// display(): adds a MIME bundle to the cell's results.
//   display(value)                 as text; as JSON too if it is plain data; as an image if it is one
//   display(resultOfATool)         its images as images, and then the rest
//   display(value, "text/html")    as that type
//   display({ "text/html": ... })  as several types at once

const { expectType, invalidArgType, invalidArgValue, nodeError } = require("errors");
const { isObject } = require("inspect/reflect");
const { bytesOf, dataAt, fromBase64, imageTypeOf, pictureIn, separate } = require("display/pictures");

const TEXT = "text/plain";
const JSON_TYPE = "application/json";
const SHORT_NAMES = {
  __proto__: null,
  text: TEXT,
  markdown: "text/markdown",
  html: "text/html",
  svg: "image/svg+xml",
  png: "image/png",
  jpeg: "image/jpeg",
  json: JSON_TYPE,
};
const MIME_TYPE = /^(?:application|audio|image|text|video)\/[\w.+-]{1,100}$/;
// A value whose JSON is larger shows as text alone, unless JSON was asked for.
const MAX_UNASKED_JSON_SIZE = 1_000_000;
const MAX_UNASKED_JSON_DEPTH = 100;
const MAX_BUNDLE_TYPES = 14;
const MAX_DISPLAY_BYTES = 10 << 20; // for one cell, as in protocol/control.py
const MAX_WHOLE_TEXT_LENGTH = MAX_DISPLAY_BYTES / 2; // it is sent twice. A longer string is cut
const CUT_TEXT_LENGTH = 1_000_000;
const MAX_BORROWED_TEXT_LENGTH = 100_000;
const WHOLE_ROOM = 500_000; // it is sent twice, so this costs what the largest JSON does
const CHECKED_TYPES = ["image/png", "image/jpeg"];

const inspect = (value) => require("inspect").inspect(value);
const shortened = (text) =>
  text.length > MAX_WHOLE_TEXT_LENGTH ? require("inspect/text").clip(text, CUT_TEXT_LENGTH) : text;
const isJsonType = (type) => type === JSON_TYPE || type.endsWith("+json");
const isTextType = (type) => type.startsWith("text/") || /[+/](?:xml|javascript)$/.test(type);

// The keys of an array without holes or of a plain object, read without running code; else undefined.
function plainKeys(value, maxCount) {
  const className = isObject(value) ? host.classOf(value) : "";
  if (className !== "Object" && (className !== "Array" || value.length > maxCount)) return undefined;
  const prototype = Object.getPrototypeOf(value);
  if (prototype !== null && prototype !== (className === "Array" ? Array : Object).prototype)
    return undefined;
  const { keys, omitted } = host.firstKeys(value, Math.floor(maxCount));
  if (omitted > 0 || (className === "Array" && keys.length !== value.length)) return undefined;
  return keys;
}

// Whether JSON would keep all of the value, and it is small. A cycle runs into the depth limit.
function isPlainData(root) {
  let room = MAX_UNASKED_JSON_SIZE;
  let listable = room / 3; // keys are listed before they are paid for, at 3 or more
  function check(value, depth) {
    room -= typeof value === "string" ? value.length + 3 : 5;
    if (room < 0 || depth > MAX_UNASKED_JSON_DEPTH) return false;
    if (value === null || typeof value === "string" || typeof value === "boolean") return true;
    if (typeof value === "number") return Number.isFinite(value);
    const keys = plainKeys(value, Math.min(room / 5, listable));
    listable -= keys?.length ?? 0;
    const isMember = (key) =>
      (Array.isArray(value) || check(key, depth)) && check(dataAt(value, key), depth + 1);
    return keys?.every(isMember) ?? false;
  }
  return check(root, 0);
}

function jsonContent(value, type) {
  if (typeof value === "string") {
    try {
      JSON.parse(value);
      return value;
    } catch {
      // Not JSON text, so it is a string to be encoded.
    }
  }
  const text = require("bounded-json").stringify(value, host.limits.maxPayloadBytes);
  if (text === undefined) throw invalidArgValue(type, value, "has no JSON form");
  return text;
}

function binaryContent(value, type) {
  const bytes = typeof value === "string" ? fromBase64(value) : bytesOf(value);
  if (bytes === undefined && typeof value === "string")
    throw invalidArgValue(type, value, "must be bytes or base64 text");
  if (bytes === undefined) throw invalidArgType(type, ["Uint8Array", "ArrayBuffer", "base64 text"], value);
  if (CHECKED_TYPES.includes(type) && imageTypeOf(bytes) !== type) {
    throw nodeError(TypeError, "ERR_INVALID_ARG_VALUE", `These bytes do not start as ${type} data does`);
  }
  return bytes;
}

function contentOf(value, type) {
  if (isJsonType(type)) return jsonContent(value, type);
  if (!isTextType(type)) return binaryContent(value, type);
  if (typeof value === "string") return value;
  const bytes = bytesOf(value);
  if (bytes !== undefined)
    return new (require("encoding").TextDecoder)("utf-8", { fatal: true }).decode(bytes);
  if (type === TEXT) return inspect(value);
  throw invalidArgType(type, "string", value);
}

// What a reader without a renderer sees: the text itself where there is some, otherwise a note.
function plainTextOf(bundle) {
  const contents = Object.entries(bundle);
  const readable = contents.find(
    ([type, content]) => typeof content === "string" && !type.startsWith("image/"),
  );
  const [type, content] = contents[0];
  const unit = typeof content === "string" ? "characters" : "bytes";
  if (readable === undefined) return `[${type}, ${content.length} ${unit}]`;
  return bundle[TEXT] ?? require("inspect/text").clip(readable[1], MAX_BORROWED_TEXT_LENGTH);
}

// Content that is too large is refused, and the rest of it need not be copied for that.
function enoughToRefuse(content) {
  if (content.length <= MAX_DISPLAY_BYTES) return content;
  const end = MAX_DISPLAY_BYTES + 1;
  return typeof content === "string" ? host.sliceOf(content, 0, end) : content.subarray(0, end);
}

function show(entries) {
  const contents = entries.map(([type, value]) => [type, enoughToRefuse(contentOf(value, type))]);
  const bundle = Object.fromEntries(contents);
  bundle[TEXT] = plainTextOf(bundle);
  host.display(bundle[TEXT], bundle);
}

function guessEntries(value) {
  const bytes = bytesOf(value);
  const content = typeof value === "string" ? value : bytes;
  const imageType = content && imageTypeOf(content);
  if (imageType) return [[imageType, content]];
  const entries = plainKeys(value, MAX_BUNDLE_TYPES)?.map((key) => [key, dataAt(value, key)]);
  if (entries?.length > 0 && entries.every(isBundleEntry)) return entries;
  if (typeof value === "string") return [[TEXT, shortened(value)]];
  if (!isObject(value) || !isPlainData(value)) return [[TEXT, require("inspect").inspectWhole(value, WHOLE_ROOM)]];
  return [
    [TEXT, inspect(value)],
    [JSON_TYPE, value],
  ];
}

// A tool's image is passed on as it came, even if it is broken: that is no mistake of the cell's.
function showPicture([type, content]) {
  if (isTextType(type)) return show([[type, content]]);
  const text = plainTextOf({ [type]: content });
  host.display(text, { [type]: enoughToRefuse(content), [TEXT]: text });
}

function showGuessing(value) {
  const { rest, pictures } = separate(value);
  pictures.forEach(showPicture);
  if (pictures.length === 0 || isObject(rest)) show(guessEntries(rest));
}

// A tally such as { "text/html": 12 } is data, not a bundle.
function isBundleEntry([type, value]) {
  return MIME_TYPE.test(type) && (typeof value === "string" || isObject(value));
}

function display(value, type, ...extra) {
  if (arguments.length === 0) throw require("web-class").missingArguments("value");
  // `rows.forEach(display)` passes an index and the array as well.
  if (type === undefined || (typeof type === "number" && Array.isArray(extra[0])))
    return showGuessing(value);
  expectType("type", "string", type);
  if (!(type in SHORT_NAMES) && !MIME_TYPE.test(type)) {
    const names = Object.keys(SHORT_NAMES).join(", ");
    throw invalidArgValue("type", type, `must be a MIME type or one of ${names} (display shows one value)`);
  }
  const mimeType = SHORT_NAMES[type] ?? type;
  const picture = mimeType.startsWith("image/") ? pictureIn(value) : undefined;
  return picture ? showPicture(picture) : show([[mimeType, value]]);
}

for (const name of Object.keys(SHORT_NAMES)) display[name] = (value) => display(value, name);

module.exports = { display };
