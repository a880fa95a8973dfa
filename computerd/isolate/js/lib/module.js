// node:module

const { invalidArgValue, unsupportedMembers } = require("errors");
const { builtinName } = require("loader/builtins");

function createRequire(filename) {
  const { URL, fileURLToPath } = require("url");
  const isUrl = filename instanceof URL || (typeof filename === "string" && filename.startsWith("file:"));
  const path = isUrl ? fileURLToPath(filename) : filename;
  if (typeof path !== "string" || !path.startsWith("/")) {
    throw invalidArgValue(
      "filename",
      filename,
      "must be a file URL object, file URL string, or absolute path string",
    );
  }
  // What a loaded module requires counts among its dependencies.
  const importer = require("loader/registry").recordAt(path);
  const directory = path.slice(0, path.lastIndexOf("/")) || "/";
  return require("loader/require").createRequire(importer ?? { directory });
}

// As in Node, the module is the class itself.
const advice = "use import or createRequire; the loader has no hooks";
const { Module } = unsupportedMembers({}, "module", ["Module"], advice);
module.exports = Object.assign(Module, {
  Module,
  builtinModules: Object.getOwnPropertyNames(host.builtinModules)
    .filter((name) => !name.startsWith("node:"))
    .sort(),
  createRequire,
  findSourceMap: () => undefined,
  globalPaths: [],
  isBuiltin: (name) => typeof name === "string" && builtinName(name) !== undefined,
});
unsupportedMembers(Module, "module", ["SourceMap", "register", "runMain", "syncBuiltinESMExports"], advice);
