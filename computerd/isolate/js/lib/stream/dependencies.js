// The `require` that the readable-stream bundle gets. It names npm's stand-ins for Node's modules.

const { nextTick } = require("stream/ticks");

const LIBRARIES = { "abort-controller": "abort", "string_decoder/": "string_decoder" };
const process = { __proto__: require("process"), nextTick };

module.exports = (name) => (name === "process/" ? process : require(LIBRARIES[name] ?? name));
