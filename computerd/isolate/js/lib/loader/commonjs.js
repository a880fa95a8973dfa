// CommonJS and JSON files. Each function returns the fields that such a record adds.

const { evalScript } = require("core/module-table");
const { cache, createRequire } = require("loader/require");
const { isInPackage, rememberShifts, uniqueName } = require("loader/sources");

const HEAD = "(function (exports, require, module, __filename, __dirname) {\n"; // stacks leave out the first line

const MODULE_SYNTAX = new RegExp(
  [
    /(?:^|[;}]|\*\/)[ \t]*(?:import(?:\s+[\w$]|\s*[{*"'])|export(?:\s+\w|\s*[{*]))/,
    /\bimport\.meta\b|\bawait\b/,
    /^(?:const|let|class)\s+(?:exports|require|module|__filename|__dirname)\b/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "m",
);

const newModule = (path, directory) =>
  ({ id: path, path: directory, exports: {}, filename: path, loaded: false, children: [] });

// `module.parent` is looked up by path. A reference would keep the parent's first instance alive after an edit.
function parentProperty({ path, directory }) {
  return {
    get: () => cache[path] ?? newModule(path, directory),
    set(value) {
      Object.defineProperty(this, "parent", { value, writable: true });
    },
    configurable: true,
  };
}

function removeChild(parent, path) {
  const index = Array.isArray(parent?.children) ? parent.children.findIndex((each) => each?.id === path) : -1;
  if (index >= 0) parent.children.splice(index, 1);
}

// A parent lists one instance of each file.
function addChild(importer, parent, module) {
  importer.childPaths ??= new Set();
  if (importer.childPaths.has(module.id)) removeChild(parent, module.id);
  importer.childPaths.add(module.id);
  parent.children.push(module);
}

// `run(module)` fills in the exports, once. If it throws, the next request runs it again.
function instantiate(record, run) {
  const { path, directory } = record;
  function exports(importer) {
    if (record.module) return record.module.exports;
    const parent = importer?.module;
    const module = newModule(path, directory);
    Object.defineProperties(module, {
      parent: parent ? parentProperty(importer) : { value: null, writable: true, configurable: true },
      require: { value: createRequire(record), writable: true, configurable: true },
    });
    const previous = cache[path];
    record.module = cache[path] = module;
    try {
      run(module);
      module.loaded = true;
    } finally {
      if (!module.loaded) {
        record.module = undefined;
        if (previous) cache[path] = previous;
        else delete cache[path];
      }
    }
    if (parent) addChild(importer, parent, module);
    return module.exports;
  }
  function dropInstance() {
    removeChild(record.module.parent, path);
    record.module = record.text = record.exports = record.dropInstance = undefined;
    record.failed = true;
  }
  return { exports, dropInstance };
}

function compile(record) {
  const fileName = uniqueName(record.path);
  rememberShifts(fileName, record.shifts);
  const body = evalScript(`${HEAD}${record.text}\n})`, fileName);
  return instantiate(record, (module) => {
    const { exports, filename, path } = module;
    Reflect.apply(body, exports, [exports, module.require, module, filename, path]);
    if (isInPackage(record.path)) require("loader/native-fronts").amend(module, record.path);
  });
}

// A file is an ES module if it does not compile as CommonJS and seems to have a module's syntax.
function detect(record) {
  try {
    return { ...compile(record), format: "commonjs" };
  } catch (error) {
    if (error instanceof SyntaxError && MODULE_SYNTAX.test(record.text)) return { format: "module" };
    throw error;
  }
}

function json(record) {
  return instantiate(record, (module) => {
    try {
      module.exports = JSON.parse(record.text);
    } catch (error) {
      throw error instanceof SyntaxError ? new SyntaxError(`${record.path}: ${error.message}`) : error;
    }
  });
}

module.exports = { compile, detect, json };
