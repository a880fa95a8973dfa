// What the loader may ask of the engine. See module_realm.py and module_table.py.
module.exports = {
  evalScript: engine.evalFileScript,
  evalModule: engine.evalFileModule,
  expect: engine.expectModules,
  inProgress: engine.modulesInProgress,
  settle: engine.settleModules,
  importedNames: engine.importedNames,
  namespaces: engine.moduleNamespaces,
  exportMeta: engine.exportMeta,
  unload: engine.unloadModules,
};
