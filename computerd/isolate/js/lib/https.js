// node:https. The daemon checks every certificate against the system's, whatever the options say.

module.exports = require("http-client/module").clientModule(
  "https",
  require("http-client/agent").SecureAgent,
);
