// Reads the arguments of http.request: where the request goes, and whether the daemon can send it there.

const { ADVICE, expectType, nodeError, unsupported } = require("errors");
const { Agent } = require("http-client/agent");
const { URL } = require("url/url");

const DEFAULT_PORTS = { "http:": 80, "https:": 443 };

function optionsOfUrl({ protocol, hostname, port, pathname, search, username, password }) {
  const options = { protocol, hostname, port, path: pathname + search };
  if (username || password) options.auth = `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
  return options;
}

// Takes (url, options, callback), where any may be left out.
function readArguments(args) {
  const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
  const [first, second] = args;
  const isUrl = typeof first === "string" || first instanceof URL;
  return [{ ...(isUrl ? optionsOfUrl(new URL(first)) : first), ...second }, callback];
}

// To ignore these would send the request somewhere else, or around a proxy.
function refuseOwnConnections({ agent, createConnection, socketPath }) {
  const connects = (method) => agent?.[method] !== undefined && agent[method] !== Agent.prototype[method];
  if (socketPath) throw unsupported("The socketPath of a request", ADVICE.sockets);
  if (createConnection || connects("addRequest") || typeof agent?.connect === "function") {
    throw unsupported("A request that makes its own connection, as through a proxy,", "leave out the agent");
  }
}

function targetOf(options, expectedProtocol) {
  const protocol = options.protocol || expectedProtocol;
  if (protocol !== expectedProtocol) {
    const message = `Protocol "${protocol}" not supported. Expected "${expectedProtocol}"`;
    throw nodeError(TypeError, "ERR_INVALID_PROTOCOL", message);
  }
  refuseOwnConnections(options);
  const host = options.hostname || options.host || "localhost";
  const path = options.path || "/";
  expectType("options.host", "string", host);
  if (/[^!-\xff]/.test(path)) {
    throw nodeError(TypeError, "ERR_UNESCAPED_CHARACTERS", "Request path contains unescaped characters");
  }
  if (!path.startsWith("/"))
    throw unsupported("A request path that does not start with /, as to a proxy,", "name the server itself");
  const port = options.port || options.defaultPort || DEFAULT_PORTS[protocol];
  const { origin, href } = new URL(
    `${protocol}//${require("net").isIPv6(host) ? `[${host}]` : host}:${port}`,
  );
  if (href !== `${origin}/`) throw nodeError(TypeError, "ERR_INVALID_URL", `Invalid host: ${host}`);
  return { protocol, host, path, origin };
}

module.exports = { readArguments, targetOf };
