// http.Agent. The daemon makes every connection, so an agent only keeps its options.

const { ADVICE, unsupportedMembers } = require("errors");
const EventEmitter = require("events");

// Not classes: older packages call them as `Agent.call(this)`.
function Agent(options) {
  if (!(this instanceof Agent)) return new Agent(options);
  EventEmitter.call(this);
  const { keepAlive = false, keepAliveMsecs = 1000, maxSockets = Agent.defaultMaxSockets } = options ?? {};
  const { maxFreeSockets = 256, maxTotalSockets = Infinity } = options ?? {};
  Object.assign(this, { defaultPort: 80, protocol: "http:", options: { ...options } });
  Object.assign(this, { keepAlive, keepAliveMsecs, maxSockets, maxFreeSockets, maxTotalSockets });
  Object.assign(this, { requests: {}, sockets: {}, freeSockets: {}, totalSocketCount: 0 });
}
Object.setPrototypeOf(Agent.prototype, EventEmitter.prototype);
Agent.defaultMaxSockets = Infinity;
Agent.prototype.destroy = () => {};
Agent.prototype.getName = ({ host = "localhost", port = "", localAddress = "" } = {}) =>
  `${host}:${port}:${localAddress}`;
unsupportedMembers(
  Agent.prototype,
  "http.Agent",
  ["addRequest", "createConnection", "createSocket"],
  ADVICE.sockets,
);

function SecureAgent(options) {
  if (!(this instanceof SecureAgent)) return new SecureAgent(options);
  Agent.call(this, options);
  Object.assign(this, { defaultPort: 443, protocol: "https:" });
}
Object.setPrototypeOf(SecureAgent, Agent);
Object.setPrototypeOf(SecureAgent.prototype, Agent.prototype);
Object.defineProperty(SecureAgent, "name", { value: "Agent" });

module.exports = { Agent, SecureAgent };
