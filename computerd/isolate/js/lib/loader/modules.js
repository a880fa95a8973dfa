// Drives the engine's module loader.
//
// The engine keeps a module under its key, failures included, and after a failed load its modules may point
// at freed ones. So every load starts in `run`, and no key that a failed load left is used again.

const table = require("core/module-table");
const { builtinName, loadBuiltin } = require("loader/builtins");
const { facadeUnit, wholeFacade } = require("loader/facades");
const { CELL, createRequire } = require("loader/require");
const { createRecord, directoryOf, find, locate, reachable } = require("loader/registry");
const { isInPackage, pathOf, rememberShifts, uniqueName } = require("loader/sources");
const { addUnit, areDone, checkDepth, discard, nesting, running, settle, units, unloadUnwanted } =
  require("loader/units");

const HOOKS = "computerd:hooks";
// Code finds `import.meta` through the engine's module, which would then have to stay. So it is respelled
// as a variable, of the same width.
const META = "import$meta";
const DEPTH_OF_A_LOAD = 5; // a load within a load takes as much of Python's stack as this many imports
const quote = JSON.stringify;
const nodeError = (...args) => require("errors").nodeError(...args);

const builtinRecords = new Map();
const receivers = new Map(); // of namespaces, by the name of the module that started the load

const deliver = (name, namespace) => receivers.get(name)(namespace);
units.set(HOOKS, { source: () => "export const { deliver } = import.meta;", meta: () => ({ deliver }) });

const fileUrl = (path) => `file://${encodeURI(path).replace(/[?#]/g, encodeURIComponent)}`;

function metaOf(record) {
  const { directory: dirname, path, suffix } = record;
  const filename = path.startsWith("/") ? path : `${dirname}/${path}`;
  const url = fileUrl(filename) + suffix;
  function resolve(given) {
    const specifier = String(given);
    if (builtinName(specifier)) return `node:${builtinName(specifier)}`;
    if (/^(\.{0,2}\/|file:)/.test(specifier)) return new (require("url").URL)(specifier, url).href;
    const found = locate(dirname, specifier, "import");
    return found.startsWith("/") ? fileUrl(found) : found;
  }
  return { dirname, filename, require: createRequire(record), resolve, url };
}

// It is imported as a namespace, which has its value before any module of a cycle runs.
function importMeta(unit) {
  const { record } = unit;
  const parts = { source: () => "", meta: () => metaOf(record), exportsMeta: true, isMeta: true };
  unit.metaKey = addUnit(uniqueName("computerd:meta"), record, parts).key;
  unit.dependencies.add(units.get(unit.metaKey));
  unit.head = `import * as ${META} from ${quote(unit.metaKey)};`;
}

function moduleUnit(record) {
  checkDepth();
  if (isInPackage(record.path)) require("loader/native-fronts").checkLoadable(record.path);
  const key = record.key ?? uniqueName(record.path);
  function source() {
    const { text } = record;
    const mayNeedMeta = text.includes("meta") || text.includes("require");
    const respelled = mayNeedMeta ? host.native("modules.respell", text, META) : undefined;
    rememberShifts(key, record.shifts, respelled?.shifts);
    unit.keepsMeta = respelled === null && /\bimport\s*[./]/.test(text);
    if (respelled?.text?.includes(META)) importMeta(unit);
    return respelled?.text ?? text;
  }
  function onUnload() {
    // The engine's `import.meta` holds the record for good, so the record must hold little.
    if (unit.keepsMeta) record.outcome = record.flagged = record.text = record.wasRequired = undefined;
    record.failed ||= !record.wasRequired; // only what require() has already given can be given again
  }
  const meta = () => (unit.keepsMeta ? metaOf(record) : {});
  const unit = addUnit(key, record, { record, source, meta, onUnload });
  return unit;
}

function checkAttributes({ path, format }, attributes) {
  const isAllowed = ([name, value]) => name === "type" && value === "json" && format === "json";
  if (Object.entries(attributes).every(isAllowed)) return;
  const message = `Cannot import ${path}: the only import attribute is { type: "json" }, for a JSON file`;
  throw nodeError(TypeError, "ERR_IMPORT_ATTRIBUTE_UNSUPPORTED", message);
}

function unitOf(record, wanted) {
  if (record.format !== "module") return facadeUnit(record, wanted);
  record.unit ??= moduleUnit(record);
  if (record.unit.load !== running.at(-1) && running.includes(record.unit.load)) {
    // The engine cannot enter a module that it is in the middle of.
    const involved = [record, ...reachable(record.uses).map((link) => link.record)];
    const underWay = involved.map(({ unit }) => unit).filter((unit) => unit && running.includes(unit.load));
    if (record.retired || !areDone(underWay)) {
      const message = `Cannot require() ${record.path} while an import of it is under way`;
      throw nodeError(Error, "ERR_REQUIRE_CYCLE_MODULE", message);
    }
  }
  return record.unit;
}

// The engine names a module by its key when an export is missing.
const KEY_END = /(\.[cm]?ts)?\?\d+'/;
const ending = (_, typed) => (typed ? `${typed}'. If it is a type, use "import type" or "export type"` : "'");
function withoutKeys(error) {
  if (error instanceof SyntaxError) {
    for (const part of ["message", "stack"]) error[part] = error[part]?.replace(KEY_END, ending);
  }
  return error;
}

const afterLoad = (name) => () => {
  receivers.delete(name);
  settle();
  unloadUnwanted();
};

// Loads and evaluates a record. Returns {unit, done, namespace}; the last is there once `done` has settled.
// Throws whatever fails before the first top-level await.
function run(record, unitFor = unitOf) {
  settle();
  const load = [];
  const name = uniqueName("computerd:import");
  const outcome = {};
  receivers.set(name, (namespace) => (outcome.namespace = namespace));
  const outerDepth = nesting.depth;
  if (running.length > 0) nesting.depth += DEPTH_OF_A_LOAD;
  running.push(load);
  try {
    outcome.unit = unitFor(record);
    addUnit(name, record, { dependencies: new Set([outcome.unit]) });
    outcome.done = table.evalModule(
      `import { deliver } from "${HOOKS}"; import * as all from ${quote(outcome.unit.key)};` +
        `deliver(${quote(name)}, all);`,
      name,
    );
  } catch (error) {
    receivers.delete(name);
    for (const unit of load.splice(0)) if (!unit.finished) discard(unit);
    queueMicrotask(unloadUnwanted);
    throw withoutKeys(error);
  } finally {
    running.pop();
    nesting.depth = outerDepth;
  }
  const [state, reason] = host.promiseState(outcome.done);
  if (state === "fulfilled") for (const unit of load.splice(0)) unit.finished = true;
  else settle(load.splice(0));
  if (state !== "pending") receivers.delete(name);
  const end = afterLoad(name);
  outcome.done.then(end, end);
  if (state === "rejected") throw reason;
  return outcome;
}

const start = (record) => (record.outcome ??= run(record));

async function evaluate(record) {
  const outcome = start(record);
  await outcome.done;
  return outcome.namespace;
}

// For require(). Code compiled from `import x from` looks for `__esModule` before it takes `default`.
function evaluateNow(record) {
  const { unit, namespace } = start(record);
  if (!namespace) {
    const message = `Cannot require() ${record.path}, which uses top-level await. Use import() instead`;
    throw nodeError(Error, "ERR_REQUIRE_ASYNC_MODULE", message);
  }
  record.wasRequired = true;
  if ("module.exports" in namespace) return namespace["module.exports"];
  if (!("default" in namespace) || "__esModule" in namespace) return namespace;
  const from = quote(unit.key);
  const source = () =>
    `export * from ${from}; export { default } from ${from}; export const __esModule = true;`;
  record.flagged ??= run(record, () =>
    addUnit(uniqueName("computerd:flagged"), record, { source, dependencies: new Set([unit]) }),
  );
  return record.flagged.namespace;
}

// A script is TypeScript only if it is not JavaScript.
async function importSource(text, path) {
  const bare = text.startsWith("\uFEFF") ? text.slice(1) : text;
  const scriptAs = (typed) => Object.assign(createRecord({ path, format: "module", typed }, bare), { key: path });
  let record = scriptAs(false);
  try {
    start(record);
  } catch (error) {
    if (require("core/stacks").parsedFile(error) !== path) throw error;
    unloadUnwanted(); // as its key is about to be used again
    record = scriptAs(true);
  }
  return await evaluate(record);
}

function recordFor(importer, specifier) {
  const name = builtinName(specifier);
  if (!name) return find(importer, specifier, "import");
  if (!builtinRecords.has(name))
    builtinRecords.set(name, { path: `node:${name}`, exports: () => loadBuiltin(name) });
  return builtinRecords.get(name);
}

function resolveStatic(importer, specifier) {
  nesting.depth = importer.unit.depth;
  const record = recordFor(importer, specifier);
  // A package's `import * as` runs CommonJS at once, as in runtime 3, so that a session that loaded it can upgrade.
  const mayWait = !isInPackage(importer.path);
  const wanted = record.format === "module" ? null : table.importedNames(importer.unit.key, specifier, mayWait);
  const unit = unitOf(record, wanted ?? undefined);
  importer.unit.dependencies.add(unit);
  return unit.key;
}

// The engine reads the namespace in a job that it queues once `done` has settled.
function keepUntilRead({ unit, done }) {
  unit.awaited++;
  function letGo() {
    unit.awaited--;
    unloadUnwanted();
  }
  const later = () => queueMicrotask(letGo);
  done.then(later, later);
  return unit.key;
}

function resolveDynamic(path, specifier) {
  const record = recordFor(path === undefined ? CELL : { directory: directoryOf(path), path }, specifier);
  if (record.format === "module") return keepUntilRead(start(record));
  const known = wholeFacade(record);
  return keepUntilRead(known?.finished ? { unit: known, done: Promise.resolve() } : run(record));
}

// The engine resolves import() from its job queue, so never during a load.
function resolve(referrer, specifier) {
  if (running.length === 0) return resolveDynamic(pathOf(referrer), specifier);
  const unit = units.get(referrer);
  if (!unit?.record || specifier === HOOKS || specifier === unit.metaKey) return specifier;
  return resolveStatic(unit.record, specifier);
}

// Null if the engine has it already: it asks again for each context, and each set of attributes.
function source(key, attributes) {
  const unit = units.get(key);
  if (attributes) checkAttributes(unit.owner, attributes);
  if (unit.isCompiled) return null;
  const text = unit.source();
  unit.isCompiled = true;
  return `${unit.head ?? ""}\n${text}`;
}

function fillMeta(key, meta) {
  const unit = units.get(key);
  Object.assign(meta, unit.meta?.());
  if (unit.exportsMeta) table.exportMeta(key);
}

module.exports = { evaluate, evaluateNow, importSource, resolve, source, fillMeta };
