// node:fs/promises

const { unsupportedMembers } = require("errors");
const { inForm, NO_WATCHING, UNSUPPORTED } = require("fs/forms");

const operations = inForm("promise");

module.exports = {
  ...operations,
  async *glob(pattern, options) {
    yield* await operations.glob(pattern, options);
  },
  open: (...args) => require("fs/file-handle").open(...args),
  constants: require("fs/constants"),
};

for (const [name, advice] of Object.entries({ ...UNSUPPORTED, watch: NO_WATCHING })) {
  unsupportedMembers(module.exports, "fs.promises", [name], advice);
}
