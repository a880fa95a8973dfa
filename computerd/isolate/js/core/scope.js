// Top-level names. They live in the engine's own lexical scope, beside the global object, so reads
// are as fast as in a script, and `const` and the temporal dead zone are the engine's.
//
// The engine would refuse a second declaration. So a cell is hoisted into two empty objects, and its
// first act is to call `adopt`, which moves the new bindings over the old ones.
const { defineProperty, getOwnPropertyDescriptor, ownKeys, setPrototypeOf } = Reflect;

const scope = engine.lexicalScope;
const imported = { __proto__: null }; // live bindings, which only the global object can hold
let replaced = { __proto__: null }; // what the running cell's `let`, `const` and `class` hid

const binding = (value, writable) => ({ __proto__: null, value, writable, enumerable: true, configurable: true });
const uninitialized = (name) => typeof scope[name] === "unknown"; // eslint-disable-line valid-typeof

// Without a prototype, from which it would inherit a user's Object.prototype.get.
function describe(holder, name) {
  const found = getOwnPropertyDescriptor(holder, name);
  if (found !== undefined) setPrototypeOf(found, null);
  return found;
}

function claim(name) {
  if (name === "undefined" || name === "NaN" || name === "Infinity") {
    throw new SyntaxError(`Identifier '${name}' has already been declared`);
  }
  if (imported[name]) {
    delete imported[name];
    delete globalThis[name];
  }
}

function adopt() {
  const lexicals = engine.restoreScopes();
  const variables = ownKeys(this);
  for (let i = 0; i < variables.length; i++) {
    const name = variables[i];
    const value = this[name] ?? (name in scope ? scope : globalThis)[name]; // `var` keeps what it held
    claim(name);
    defineProperty(scope, name, binding(value, true));
  }
  replaced = { __proto__: null };
  const names = ownKeys(lexicals);
  for (let i = 0; i < names.length; i++) {
    const name = names[i];
    claim(name);
    replaced[name] = describe(scope, name);
    defineProperty(scope, name, describe(lexicals, name));
  }
}

module.exports = {
  scope,
  hoistingPrototype: { __proto__: globalThis, "\0": adopt },

  // After a `return`, declarations that were never reached give way to what they hid.
  undoUnreached() {
    for (const name in replaced) {
      if (!uninitialized(name)) continue;
      if (replaced[name] === undefined) delete scope[name];
      else defineProperty(scope, name, replaced[name]);
    }
  },

  // When the cell has ended, so that the old values can be freed.
  forgetReplaced() {
    replaced = { __proto__: null };
  },

  bindConstant(name, value) {
    claim(name);
    defineProperty(scope, name, binding(value, false));
  },

  bindLive(name, namespace, key) {
    claim(name);
    if (name in globalThis) {
      defineProperty(scope, name, binding(namespace[key], false));
      return;
    }
    delete scope[name];
    imported[name] = true;
    defineProperty(globalThis, name, { __proto__: null, get: () => namespace[key], configurable: true });
  },

  userNames: () => [...ownKeys(scope), ...ownKeys(imported)],
};
