// node:timers

module.exports = {
  ...host.timers,
  get promises() {
    return require("timers/promises");
  },
};
require("errors").unsupportedMembers(module.exports, "timers", ["active", "enroll", "unenroll"]);
