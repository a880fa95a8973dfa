// A facade is a generated ES module through which `import` reaches CommonJS, JSON, a builtin or a host module.

const { exportNames, fillNamespace } = require("loader/builtins");
const { uniqueName } = require("loader/sources");
const { addUnit, checkDepth, running } = require("loader/units");

const NAMESPACE = "*"; // among the names that an importer wants, this stands for `import * as`
const quote = JSON.stringify;

// To learn all of its names, a CommonJS module has to run at once.
const allNames = (record) => (record.format === "json" ? [] : exportNames(record.exports()).sort());

// Undefined if no facade has yet given all of the record's names as a namespace.
function wholeFacade(record) {
  const names = allNames(record);
  return record.facades?.get(quote([NAMESPACE])) ?? record.facades?.get(quote(names));
}

// Exports the names in `wanted`, or without that every name.
//
// An ES module's names are fixed before anything runs, but a CommonJS module must wait for its turn: an earlier
// import may set up what it needs. So `import * as` gets the facade's `import.meta`, which is filled in later.
function facadeUnit(record, wanted) {
  const wantsNamespace = wanted?.includes(NAMESPACE);
  if (wantsNamespace && record.format !== "commonjs") return facadeUnit(record);
  const listed = wanted ? [...new Set(wanted)].filter((name) => name !== "default").sort() : allNames(record);
  const signature = quote(listed);
  record.facades ??= new Map();
  const known = record.facades.get(signature);
  if (known && (known.finished || known.load === running.at(-1))) return known;
  checkDepth();

  const names = wantsNamespace ? listed.filter((name) => name !== NAMESPACE) : listed;
  function values(meta) {
    const exports = record.exports();
    const missing = wanted && names.find((name) => !(name in Object(exports)));
    if (missing !== undefined) {
      throw new SyntaxError(`The requested module '${record.path}' does not provide an export named '${missing}'`);
    }
    const result = [exports, ...names.map((name) => exports[name])];
    if (wantsNamespace) {
      delete meta.values;
      fillNamespace(meta, exports);
    }
    unit.finished = true;
    return result;
  }
  const exported = ["default", ...names].map((name, index) => `$${index} as ${quote(name)}`);
  const locals = exported.map((_, index) => `$${index}`);
  const unit = addUnit(uniqueName(`computerd:${record.path}`), record, {
    source: () => `const [${locals}] = import.meta.values(import.meta); export { ${exported} };`,
    meta: () => ({ values }),
    exportsMeta: wantsNamespace,
    onUnload() {
      if (record.facades.get(signature) === unit) record.facades.delete(signature);
    },
  });
  record.facades.set(signature, unit);
  return unit;
}

module.exports = { facadeUnit, wholeFacade };
