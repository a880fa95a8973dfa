// fetch: one recorded call. The daemon checks the grant, follows redirects and reads the whole body.

const { take, isStream } = require("http/body");
const { Request, signalOf } = require("http/request");
const { received } = require("http/response");

function unlessAborted(call, signal) {
  return new Promise((resolve, reject) => {
    function abort() {
      reject(signal.reason);
      // Otherwise the cell would wait for an answer that nobody wants.
      host.cancel(call);
    }
    signal.addEventListener("abort", abort, { once: true });
    call.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

async function fetch(input, init = undefined) {
  const request = new Request(input, init);
  const signal = signalOf(request);
  if (signal?.aborted) throw signal.reason;
  const { url, method, redirect } = request;
  if (url.startsWith("data:"))
    return received({ ...require("http/data-url").answerDataUrl(url), type: "basic" });
  let body = take(request);
  if (isStream(body)) {
    body = await require("http/body-streams").readAll(body, { limit: host.limits.maxPayloadBytes, signal });
  }
  const call = host.call("fetch.request", [{ url, method, headers: [...request.headers], body, redirect }]);
  try {
    return received({ ...(await (signal ? unlessAborted(call, signal) : call)), type: "basic" });
  } catch (error) {
    // Code written for Node looks for the reason in `error.cause`.
    if (error !== signal?.reason && error.code !== undefined) {
      const cause = { code: error.code };
      Object.defineProperty(error, "cause", { value: cause, configurable: true, writable: true });
    }
    throw error;
  }
}

module.exports = { fetch };
