// Reads the arguments of http.request: where the request goes, and whether the daemon can send it there.

const { expectType, nodeError, unsupported } = require("errors");
const { Agent } = require("http-client/agent");
const { URL, urlToHttpOptions } = require("url");

const DEFAULT_PORTS = { "http:": 80, "https:": 443 };
const SOCKET_OPTIONS = ["socketPath", "lookup", "localAddress"];
const TLS_OPTIONS = [...SOCKET_OPTIONS, "ca", "crl", "checkServerIdentity", "cert", "key", "pfx", "secureContext"];

// Takes (url, options, callback), where any may be left out.
function readArguments(args) {
  const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
  const [first, second] = args;
  const isUrl = typeof first === "string" || first instanceof URL;
  return [{ ...(isUrl ? urlToHttpOptions(new URL(first)) : first), ...second }, callback];
}

// The daemon makes every connection. To ignore these would skip a check, a credential or a proxy.
function refuseOwnConnections(options, protocol) {
  const agent = options.agent ?? options._defaultAgent;
  const hasOwnRouting = agent?.addRequest !== undefined && agent.addRequest !== Agent.prototype.addRequest;
  if (options.createConnection || hasOwnRouting || typeof agent?.connect === "function") {
    throw unsupported("A request that makes its own connection, as through a proxy,", "leave out the agent");
  }
  for (const name of protocol === "https:" ? TLS_OPTIONS : SOCKET_OPTIONS) {
    const value = agent?.options?.[name] ?? options[name];
    // got passes Node's default checkServerIdentity, which asks for no more than the daemon does.
    if (!value || value === require("lacking-modules").load("tls").checkServerIdentity) continue;
    throw unsupported(`The ${name} option of a request`, "the daemon makes each connection. Use a host module");
  }
}

function targetOf(options, expectedProtocol) {
  const protocol = options.protocol || expectedProtocol;
  if (protocol !== expectedProtocol) {
    const message = `Protocol "${protocol}" not supported. Expected "${expectedProtocol}"`;
    throw nodeError(TypeError, "ERR_INVALID_PROTOCOL", message);
  }
  refuseOwnConnections(options, protocol);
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
