// FormData to and from the bytes of a body.

const { File, bytesOfBlob, decodeText } = require("buffer/blob");
const { window, concat, compare, find } = require("buffer/bytes");
const { utf8, codecFor } = require("buffer/codecs");
const { FormData } = require("http/form-data");
const { URLSearchParams } = require("url/search-params");

const LINE_END = utf8.encode("\r\n");
const BLANK_LINE = utf8.encode("\r\n\r\n");
const DASHES = utf8.encode("--");

const withCrLf = (text) => text.replace(/\r\n?|\n/g, "\r\n");
const quoted = (text) => `"${text.replace(/[\r\n"]/g, encodeURIComponent)}"`;

function encodePart([name, value]) {
  const head = `\r\nContent-Disposition: form-data; name=${quoted(withCrLf(name))}`;
  if (typeof value === "string") return [utf8.encode(`${head}\r\n\r\n${withCrLf(value)}\r\n`)];
  const filename = value.name ? `; filename=${quoted(value.name)}` : "";
  const type = `Content-Type: ${value.type || "application/octet-stream"}`;
  return [utf8.encode(`${head}${filename}\r\n${type}\r\n\r\n`), bytesOfBlob(value), LINE_END];
}

/** The bytes and their media type. */
function encodeForm(form) {
  const parts = Array.from(form, encodePart);
  // No content can hold its own digest, and the same form always makes the same request.
  const digest = host.native("hashes.digest", "sha256", concat(parts.flat()), null);
  const boundary = `----formdata-${digest.toHex().slice(0, 32)}`;
  const delimiter = utf8.encode(`--${boundary}`);
  const pieces = [...parts.flatMap((part) => [delimiter, ...part]), delimiter, DASHES, LINE_END];
  return [concat(pieces), `multipart/form-data; boundary=${boundary}`];
}

const malformed = () => new TypeError("Failed to parse body as FormData.");

/** The `; name=value` parameters of a header, by lower-case name. */
function parametersOf(header) {
  const matches = header.matchAll(/;\s*([\w*-]+)=(?:"([^"]*)"|([^;\s]*))/g);
  return new Map(matches.map(([, name, inQuotes, bare]) => [name.toLowerCase(), inQuotes ?? bare]));
}

function decodePart(part) {
  const headEnd = find(part, BLANK_LINE, 0, false);
  if (headEnd < 0) throw malformed();
  const head = utf8.decode(window(part, 0, headEnd));
  const header = (name) => new RegExp(`\r\n${name}:([^\r\n]*)`, "i").exec(head)?.[1].trim();
  const parameters = parametersOf(header("content-disposition") ?? "");
  const parameter = (name) => parameters.get(name)?.replace(/%(0A|0D|22)/gi, decodeURIComponent);
  if (!parameters.has("name")) throw malformed();

  let content = window(part, Math.min(headEnd + BLANK_LINE.length, part.length - 2), part.length - 2);
  if (header("content-transfer-encoding") === "base64")
    content = codecFor("base64").encode(utf8.decode(content));
  const escapedName = /^utf-8'[^']*'(.*)/i.exec(parameters.get("filename*") ?? "")?.[1];
  const filename = escapedName ? host.native("url.percentDecode", escapedName) : parameter("filename");
  if (filename === undefined) return [parameter("name"), utf8.decode(content)];
  return [parameter("name"), new File([content], filename, { type: header("content-type") ?? "text/plain" })];
}

function* decodeParts(body, boundary) {
  if (!boundary) throw malformed();
  const bytes = concat([LINE_END, body]);
  const delimiter = utf8.encode(`\r\n--${boundary}`);
  for (let at = find(bytes, delimiter, 0, false); at >= 0;) {
    const start = at + delimiter.length;
    if (compare(bytes.subarray(start, start + 2), DASHES) === 0) return;
    at = find(bytes, delimiter, start, false);
    // With the line end before the next delimiter, which closes the headers of a part that has no content.
    if (at >= 0) yield decodePart(window(bytes, start, at + 2));
  }
  throw malformed();
}

function decodeEntries(bytes, type) {
  const essence = type.split(";")[0].trim().toLowerCase();
  if (essence === "multipart/form-data") return decodeParts(bytes, parametersOf(type).get("boundary"));
  if (essence === "application/x-www-form-urlencoded") return new URLSearchParams(`&${decodeText(bytes)}`);
  throw new TypeError(
    'Content-Type was not one of "multipart/form-data" or "application/x-www-form-urlencoded".',
  );
}

function decodeForm(bytes, type) {
  const form = new FormData();
  for (const [name, value] of decodeEntries(bytes, type)) form.append(name, value);
  return form;
}

module.exports = { encodeForm, decodeForm };
