// What the loader may ask about the engine's modules. See module_table.py.
module.exports = {
  expect: engine.expectModules,
  inProgress: engine.modulesInProgress,
  settle: engine.settleModules,
  importedNames: engine.importedNames,
  namespaces: engine.moduleNamespaces,
  exportMeta: engine.exportMeta,
  unload: engine.unloadModules,
};
