// Response.

const { expectType } = require("errors");
const { Body, copy, adopt } = require("http/body");
const { Headers, lock } = require("http/headers");
const { printFields } = require("web-class");

const BODILESS_STATUSES = [101, 103, 204, 205, 304];
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

/** A Response with read-only headers, made from fields that need no check. It owns `body`. */
let received;

class Response extends Body {
  #status;
  #statusText;
  #type = "default";
  #url = "";
  #redirected = false;
  #locked = false;

  static {
    received = (fields) => {
      const response = Response.#from(fields);
      response.#lock();
      return response;
    };
  }

  static #from({ type, status, statusText = "", headers, body = null, url = "", redirected = false }) {
    const response = new Response(null, { headers });
    adopt(response, BODILESS_STATUSES.includes(status) ? null : body);
    response.#type = type;
    response.#status = status;
    response.#statusText = statusText;
    response.#url = url;
    response.#redirected = redirected;
    return response;
  }

  constructor(body = null, init = undefined) {
    expectType("init", "object", (init ??= {}));
    const { status = 200, statusText = "", headers } = init;
    super(body, new Headers(headers));
    this.#status = Math.trunc(status);
    this.#statusText = `${statusText}`;
    if (!(this.#status >= 200 && this.#status <= 599)) {
      throw new RangeError('init["status"] must be in the range of 200 to 599, inclusive.');
    }
    if (/[^\t -~\x80-\xff]/.test(this.#statusText)) throw new TypeError("Invalid statusText");
    if (body !== null && BODILESS_STATUSES.includes(this.#status)) {
      throw new TypeError(`A response with status ${this.#status} cannot have a body`);
    }
  }

  static json(data, init = undefined) {
    const text = JSON.stringify(data);
    if (text === undefined) throw new TypeError("Value is not JSON serializable");
    const headers = new Headers(init?.headers);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(text, { status: init?.status, statusText: init?.statusText, headers });
  }

  static redirect(url, status = 302) {
    const location = new (require("url/url").URL)(url).href;
    if (!REDIRECT_STATUSES.includes(status)) throw new RangeError(`Invalid status code ${status}`);
    return received({ type: "default", status, headers: { location } });
  }

  static error() {
    return received({ type: "error", status: 0 });
  }

  #lock() {
    this.#locked = true;
    lock(this.headers);
  }

  get status() {
    return this.#status;
  }

  get statusText() {
    return this.#statusText;
  }

  get ok() {
    return this.#status >= 200 && this.#status <= 299;
  }

  get type() {
    return this.#type;
  }

  get url() {
    return this.#url;
  }

  get redirected() {
    return this.#redirected;
  }

  clone() {
    const { type, status, statusText, headers, url, redirected } = this;
    const clone = Response.#from({
      type,
      status,
      statusText,
      headers,
      url,
      redirected,
      body: copy(this),
    });
    if (this.#locked) clone.#lock();
    return clone;
  }
}

printFields(Response, ["status", "statusText", "headers", "bodyUsed", "ok", "redirected", "type", "url"]);

module.exports = { Response, received };
