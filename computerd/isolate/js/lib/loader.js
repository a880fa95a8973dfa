// The module loader: what `import` and `require` mean.

const builtinName = (specifier) => specifier.replace(/^node:/, "");

function load(specifier) {
  const name = builtinName(specifier);
  if (Object.hasOwn(host.builtinModules, name)) return require(host.builtinModules[name]);
  throw Object.assign(new Error(`Cannot find module '${specifier}'`), { code: "ERR_MODULE_NOT_FOUND" });
}

exports.require = load;
exports.importForCell = (specifier) => ({ exports: load(specifier) });
exports.sourceOf = () => undefined;
exports.meta = (key) => ({ values: load(key) });

exports.resolve = (referrer, specifier) => {
  load(specifier);
  return `node:${builtinName(specifier)}`;
};

exports.source = (key) => {
  const names = Object.keys(load(key)).filter((name) => name !== "default");
  const lines = names.map((name, index) => {
    const quoted = JSON.stringify(name);
    return `const $${index} = import.meta.values[${quoted}]; export { $${index} as ${quoted} };`;
  });
  return `export default import.meta.values;\n${lines.join("\n")}`;
};
