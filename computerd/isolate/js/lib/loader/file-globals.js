// Globals that imported files have and cells lack. They are top-level names of the files' own context.

const { evalScript } = require("core/module-table");

// Name: the library that exports it.
const undeclared = new Map([
  ["WeakRef", "weak-references"],
  ["FinalizationRegistry", "weak-references"],
  ["SharedArrayBuffer", "shared-array-buffer"],
]);

// Each is declared when a file first mentions it, so its library loads no earlier.
function declareFor(text) {
  for (const [name, library] of undeclared) {
    if (!text.includes(name)) continue;
    const value = require(library)[name];
    evalScript(`let ${name}; (value) => void (${name} = value)`, "computerd:file-globals")(value);
    undeclared.delete(name);
  }
}

module.exports = { declareFor };
