// node:fs/promises

const { unsupportedMembers } = require("errors");
const { inForm, UNSUPPORTED, WHOLE_FILES } = require("fs/forms");

const operations = inForm("promise");

module.exports = {
  ...operations,
  async *glob(pattern, options) {
    yield* await operations.glob(pattern, options);
  },
  constants: require("fs/constants"),
};

unsupportedMembers(module.exports, "fs.promises", [...UNSUPPORTED, "watch"]);
unsupportedMembers(module.exports, "fs.promises", ["open"], WHOLE_FILES);
