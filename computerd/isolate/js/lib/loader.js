// What `import` and `require` mean. Builtin modules are answered here; the rest loads on first use.

const { builtinName, loadBuiltin, namespaceOf } = require("loader/builtins");
const { CELL, createRequire } = require("loader/require");

const modules = () => require("loader/modules");

// {exports} at once, or for an ES module {namespace}, a promise. With the `path` of a file.
function importForCell(specifier) {
  const builtin = builtinName(specifier);
  if (builtin) return { exports: loadBuiltin(builtin) };
  const record = require("loader/registry").find(CELL, specifier, "import");
  const { path } = record;
  return record.format === "module"
    ? { path, namespace: modules().evaluate(record) }
    : { path, exports: record.exports() };
}

module.exports = {
  require: createRequire(CELL),
  importForCell,
  namespaceOf,
  importSource: (text, name) => modules().importSource(text, name),
  resolve: (referrer, specifier) => modules().resolve(referrer, specifier),
  source: (key, attributes) => modules().source(key, attributes),
  fillMeta: (key, meta) => modules().fillMeta(key, meta),
  ...require("loader/sources").lookups,
};
