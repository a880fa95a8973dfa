// node:tty. The guest has no terminal.

const { unsupportedMembers } = require("errors");

const advice = "there is no terminal; write with console.log";
module.exports = unsupportedMembers({ isatty: () => false }, "tty", ["ReadStream", "WriteStream"], advice);

// Packages ask the prototype whether to colour their output.
Object.assign(module.exports.WriteStream.prototype, { getColorDepth: () => 1, hasColors: () => false });
