// node:punycode. Node ships this same package.

module.exports = require("npm/punycode-2");
