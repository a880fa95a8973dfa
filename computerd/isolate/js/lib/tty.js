// node:tty. The guest has no terminal.

module.exports = require("errors").unsupportedMembers({ isatty: () => false }, "tty", [
  "ReadStream",
  "WriteStream",
]);
