// node:readline/promises

const { unsupportedMembers } = require("errors");
const { Interface: Base, ask } = require("readline/interface");

class Interface extends Base {
  question(query, options) {
    return ask.call(this, query, options);
  }
}

module.exports = { Interface, createInterface: (...args) => new Interface(...args) };
unsupportedMembers(module.exports, "readline/promises", ["Readline"], "there is no terminal");
