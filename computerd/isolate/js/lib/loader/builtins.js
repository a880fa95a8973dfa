// Node's own modules, and how any value that is not an ES module looks to `import`.

const { builtinModules } = host;

// The name without "node:" if the guest has this module. As in Node, a bare "test" is a package.
function builtinName(specifier) {
  const name = specifier.startsWith("node:") ? specifier.slice("node:".length) : specifier;
  if (name.startsWith("node:")) return undefined;
  return name in builtinModules || specifier in builtinModules ? name : undefined;
}

function loadBuiltin(name) {
  const library = builtinModules[name] ?? builtinModules[`node:${name}`];
  return library === "lacking-modules" ? require(library).load(name) : require(library);
}

function lackingBuiltin(specifier) {
  const reason = `it has ${Object.keys(builtinModules).sort().join(", ")}`;
  const message = `The Node module '${specifier}' is not available in computerd: ${reason}`;
  return require("errors").nodeError(Error, "ERR_UNKNOWN_BUILTIN_MODULE", message);
}

// The named exports. A list's items are not among them.
function exportNames(value) {
  if (Object(value) !== value || Array.isArray(value) || ArrayBuffer.isView(value)) return [];
  return Object.keys(value).filter((name) => name !== "default" && name.isWellFormed());
}

// Makes an empty object stand in for the module namespace of `value`. No getter runs until it is read.
function fillNamespace(namespace, value) {
  Object.defineProperty(namespace, Symbol.toStringTag, { value: "Module" });
  for (const name of [...exportNames(value), "default"].sort()) {
    const found = name === "default" ? { value } : Object.getOwnPropertyDescriptor(value, name);
    const access = found.get ? { get: () => value[name] } : { value: found.value };
    Object.defineProperty(namespace, name, { ...access, enumerable: true });
  }
  return Object.preventExtensions(namespace);
}

const namespaceOf = (value) => fillNamespace(Object.create(null), value);

module.exports = { builtinName, loadBuiltin, lackingBuiltin, exportNames, fillNamespace, namespaceOf };
