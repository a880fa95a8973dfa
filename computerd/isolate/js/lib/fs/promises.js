// node:fs/promises

const { inForm, UNSUPPORTED } = require("fs/forms");

const operations = inForm("promise");

module.exports = {
  ...operations,
  async *glob(pattern, options) {
    yield* await operations.glob(pattern, options);
  },
  constants: require("fs/constants"),
};

require("errors").unsupportedMembers(module.exports, "fs.promises", [...UNSUPPORTED, "watch"]);
