// The `require` function.

const { builtinName, loadBuiltin } = require("loader/builtins");

// Who asks for a module: a record, or a place like this one, whose requests always see the latest files.
const CELL = { directory: "/workspace" };

// The `module` object of each CommonJS and JSON file, by path. Deleting one makes it load again.
const cache = new Proxy(Object.create(null), {
  __proto__: null,
  deleteProperty(entries, path) {
    if (path in entries) require("loader/registry").onCacheDeletion(path);
    return Reflect.deleteProperty(entries, path);
  },
});

function checkSpecifier(specifier) {
  if (typeof specifier !== "string") throw require("errors").invalidArgType("id", "string", specifier);
  if (specifier === "")
    throw require("errors").invalidArgValue("id", specifier, "must be a non-empty string");
}

function createRequire(importer) {
  const registry = () => require("loader/registry");

  function load(specifier) {
    checkSpecifier(specifier);
    const builtin = builtinName(specifier);
    if (builtin) return loadBuiltin(builtin);
    const record = registry().find(importer, specifier, "require");
    return record.format === "module"
      ? require("loader/modules").evaluateNow(record)
      : record.exports(importer);
  }

  function resolve(specifier, { paths = [importer.directory] } = {}) {
    checkSpecifier(specifier);
    if (builtinName(specifier)) return specifier;
    let failure = require("errors").invalidArgValue("options.paths", paths, "must list directories");
    for (const directory of Array.isArray(paths) ? paths : []) {
      try {
        return registry().locate(require("path").resolve(directory), specifier, "require");
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  }

  Object.defineProperty(load, "name", { value: "require" });
  return Object.assign(load, { resolve, cache, main: undefined });
}

module.exports = { CELL, cache, createRequire };
