// The answer to a fetch of a data: URL, which needs no call and no grant.

const { codecFor } = require("buffer/codecs");

const BASE64_MARK = /; *base64$/i;

function percentDecode(text) {
  return text.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
}

function mediaType(text) {
  const [essence, ...parameters] = text.replace(/^;/, "text/plain;").split(/ *; */);
  if (!/^[\w.+-]+\/[\w.+-]+$/.test(essence)) return "text/plain;charset=US-ASCII";
  const named = parameters.filter((parameter) => /^[^=]+=./.test(parameter));
  const lowerName = (parameter) => parameter.replace(/^[^=]+/, (name) => name.toLowerCase());
  return [essence.toLowerCase(), ...named.map(lowerName)].join(";");
}

function answerDataUrl(href) {
  const [url] = href.split("#", 1);
  const comma = url.indexOf(",");
  try {
    if (comma < 0) throw new Error("A data: URL needs a comma before its content");
    const head = url.slice("data:".length, comma).trim();
    const content = percentDecode(url.slice(comma + 1));
    const body = BASE64_MARK.test(head) ? Uint8Array.fromBase64(content) : codecFor("latin1").encode(content);
    const headers = { "content-type": mediaType(head.replace(BASE64_MARK, "")) };
    return { status: 200, statusText: "OK", headers, url, body };
  } catch (cause) {
    throw new TypeError(`fetch failed: ${cause.message}`, { cause });
  }
}

module.exports = { answerDataUrl };
