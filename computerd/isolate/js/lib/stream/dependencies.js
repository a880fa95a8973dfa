// The `require` that the readable-stream bundle gets. It names npm's stand-ins for Node's modules.

const LIBRARIES = { "abort-controller": "abort", "process/": "process", "string_decoder/": "string_decoder" };

module.exports = (name) => require(LIBRARIES[name] ?? name);
