// http.IncomingMessage: a response that has arrived whole.

const { Readable } = require("stream");

// Of these, Node keeps only the first.
const SINGLE_HEADERS = new Set(
  `age authorization content-length content-type etag expires from host if-modified-since if-unmodified-since
  last-modified location max-forwards proxy-authorization referer retry-after server user-agent`.split(/\s+/),
);
const CHUNK_BYTES = 1 << 16;
const unread = new WeakMap();

function IncomingMessage(socket) {
  Readable.call(this);
  Object.assign(this, {
    socket,
    connection: socket,
    httpVersion: "1.1",
    httpVersionMajor: 1,
    httpVersionMinor: 1,
  });
  Object.assign(this, {
    headers: {},
    rawHeaders: [],
    trailers: {},
    rawTrailers: [],
    complete: false,
    aborted: false,
  });
  Object.assign(this, { url: "", method: null, statusCode: null, statusMessage: null });
}
Object.setPrototypeOf(IncomingMessage, Readable);
Object.setPrototypeOf(IncomingMessage.prototype, Readable.prototype);

Object.assign(IncomingMessage.prototype, {
  _read() {
    const body = unread.get(this);
    if (body === undefined) return;
    unread.set(this, body.subarray(CHUNK_BYTES));
    this.push(body.length > 0 ? body.subarray(0, CHUNK_BYTES) : null);
  },
  setTimeout() {
    return this;
  },
});

function joined(name, values) {
  if (name === "set-cookie") return values;
  return SINGLE_HEADERS.has(name) ? values[0] : values.join(name === "cookie" ? "; " : ", ");
}

// The daemon has undone these, so the headers must describe the bytes that the reader gets.
const isDecoded = ([name, value]) =>
  name === "content-encoding" && /^(\s*((x-)?gzip|deflate|br|identity)\s*(,|$))+$/i.test(value);

function received(socket, { status, statusText, headers, body }) {
  const bytes = require("buffer").Buffer.from(body ?? []);
  if (body !== null && headers.some(isDecoded)) {
    headers = headers.filter((header) => !isDecoded(header));
    headers = headers.map(([name, value]) => [name, name === "content-length" ? `${bytes.length}` : value]);
  }
  const headersDistinct = { __proto__: null };
  for (const [name, value] of headers) (headersDistinct[name] ??= []).push(value);
  const message = Object.assign(new IncomingMessage(socket), {
    statusCode: status,
    statusMessage: statusText,
    headers: Object.fromEntries(
      Object.entries(headersDistinct).map(([name, values]) => [name, joined(name, values)]),
    ),
    headersDistinct,
    rawHeaders: headers.flat(),
    complete: true,
  });
  unread.set(message, bytes);
  return message;
}

module.exports = { IncomingMessage, received };
