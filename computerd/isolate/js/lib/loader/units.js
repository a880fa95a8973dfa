// The engine's modules, and when each may be unloaded.
//
// A unit is one engine module: an ES module's text, or something generated for a record. Only later loads
// need the engine to keep it: functions and namespaces hold their own variables. So a unit is unloaded
// once its record is retired or its load has failed, and no load that is under way depends on it.

const units = new Map(); // by key
const unwanted = new Set();
const running = []; // the loads on the stack, each a list of its new units

const keysOf = (some) => some.map((unit) => unit.key);
const abandon = (unit) => void unwanted.add(unit);

function register(unit) {
  units.set(unit.key, unit);
  (unit.owner.units ??= new Set()).add(unit);
  if (unit.owner.retired) abandon(unit);
}

function unloadable() {
  const inProgress = new Set(host.modules.inProgress(keysOf([...unwanted])));
  const isBusy = (unit) => inProgress.has(unit.key) || running.includes(unit.load) || unit.awaited > 0;
  const needed = new Set([...unwanted].filter(isBusy));
  for (const unit of needed) for (const next of unit.dependencies) if (unwanted.has(next)) needed.add(next);
  return [...unwanted].filter((unit) => !needed.has(unit));
}

// The engine fills in an `export * as name` when it is first read, from the module that it names.
function completeNamespaces(keys, completed = new Set()) {
  const namespaces = host.modules.namespaces(keys).filter((namespace) => !completed.has(namespace));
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
  host.modules.unload(keysOf(unused), keysOf(unused.filter((unit) => unit.keepsMeta)));
  for (const unit of unused) {
    unwanted.delete(unit);
    units.delete(unit.key);
    unit.owner.units.delete(unit);
    unit.dependencies.clear();
    unit.onUnload?.();
  }
}

module.exports = { units, running, abandon, register, unloadUnwanted };
