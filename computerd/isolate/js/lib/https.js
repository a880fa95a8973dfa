// node:https. The daemon checks every certificate against the system's.

module.exports = require("http-client/module").clientModule("https", require("http-client/agent").SecureAgent);
