// The engine's modules, and when each may be unloaded.
//
// A unit is one engine module: an ES module's text, or something generated for a record. Only later loads
// need the engine to keep it: functions and namespaces hold their own variables. So a unit is unloaded
// once its record is retired or its load has failed, and no load that is under way depends on it.

const table = require("core/module-table");

const MAX_DEPTH = 300; // the engine loads imports recursively through Python, whose stack is short

const nesting = { depth: 0 }; // of the module whose imports are being loaded
const units = new Map(); // by key
const unwanted = new Set();
const unsettled = new Set(); // of loads that met a top-level await, until each has run or failed
const running = []; // the loads on the stack, each a list of its new units

const keysOf = (some) => some.map((unit) => unit.key);
const abandon = (unit) => void unwanted.add(unit);

// The unit lasts as long as the record that owns it. `parts` may have:
//   source(), meta()   its text, and the members of its `import.meta`
//   exportsMeta        whether `import * as` gives that object in place of a namespace
//   head               text for the line before the source, which stacks leave out
//   record             if its imports are the user's
function addUnit(key, owner, parts) {
  const load = running.at(-1);
  const unit = { key, owner, load, depth: nesting.depth + 1, finished: false, awaited: 0, dependencies: new Set() };
  Object.assign(unit, parts);
  units.set(key, unit);
  (owner.units ??= new Set()).add(unit);
  if (owner.retired) abandon(unit);
  load.push(unit);
  return unit;
}

function checkDepth() {
  if (nesting.depth >= MAX_DEPTH) throw new RangeError(`Imports are nested more than ${MAX_DEPTH} deep`);
}

function unloadable() {
  const inProgress = new Set(table.inProgress(keysOf([...unwanted])));
  const isBusy = (unit) => inProgress.has(unit.key) || running.includes(unit.load) || unit.awaited > 0;
  const needed = new Set([...unwanted].filter(isBusy));
  for (const unit of needed) for (const next of unit.dependencies) if (unwanted.has(next)) needed.add(next);
  return [...unwanted].filter((unit) => !needed.has(unit));
}

// The engine fills in an `export * as name` when it is first read, from the module that it names.
function completeNamespaces(keys, completed = new Set()) {
  const namespaces = table.namespaces(keys).filter((namespace) => !completed.has(namespace));
  for (const namespace of namespaces) {
    completed.add(namespace);
    for (const name of Object.getOwnPropertyNames(namespace)) {
      try {
        Object.getOwnPropertyDescriptor(namespace, name);
      } catch {
        // Its module failed before it got a value.
      }
    }
  }
  if (namespaces.length > 0) completeNamespaces(keys, completed); // that may have made more
}

function unloadUnwanted() {
  const unused = unwanted.size > 0 ? unloadable() : [];
  if (unused.length === 0) return;
  completeNamespaces(keysOf(unused));
  table.unload(keysOf(unused), keysOf(unused.filter((unit) => unit.keepsMeta)));
  for (const unit of unused) {
    unwanted.delete(unit);
    unsettled.delete(unit);
    units.delete(unit.key);
    unit.owner.units.delete(unit);
    unit.dependencies.clear();
    unit.onUnload?.();
  }
}

// The next request makes a new instance.
function discard(unit) {
  if (unit.isMeta) return; // it goes with its module
  abandon(unit);
  if (!unit.record) return;
  unit.record.failed = true;
  require("loader/registry").retire(unit.record);
}

// Asks the engine how far these units have run. A unit that has not begun by now belongs to a failed load.
function settle(some = [...unsettled]) {
  if (some.length === 0) return;
  const states = table.settle(keysOf(some));
  for (const unit of some) {
    const state = states[unit.key];
    if (state === "awaiting") unsettled.add(unit);
    else unsettled.delete(unit);
    if (state === "done") unit.finished = true;
    else if (state !== "awaiting") discard(unit);
  }
}

const areDone = (some) => {
  const states = table.settle(keysOf(some));
  return some.every((unit) => states[unit.key] === "done");
};

module.exports = { nesting, units, running, abandon, addUnit, areDone, checkDepth, discard, settle, unloadUnwanted };
