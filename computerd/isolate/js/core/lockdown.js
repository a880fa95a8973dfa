// Takes away what could not be replayed, and every way for a cell to turn a string into code.
const { defineProperty, getPrototypeOf, setPrototypeOf } = Object;

for (const name of ["WeakRef", "FinalizationRegistry", "SharedArrayBuffer", "Atomics"]) {
  delete globalThis[name];
}

function refuse(name) {
  throw new EvalError(`${name} is not available: code cannot be made from strings. Send it as a cell.`);
}

function named(name, stub) {
  defineProperty(stub, "name", { value: name });
  defineProperty(stub, "length", { value: 1 });
  return stub;
}

for (const [keyword, example] of [
  ["function", function () {}],
  ["function*", function* () {}],
  ["async function", async function () {}],
  ["async function*", async function* () {}],
]) {
  const prototype = getPrototypeOf(example);
  const { name } = prototype.constructor;
  const stub = named(name, function (...parts) {
    return require("loader/made-functions").make(keyword, parts, new.target) ?? refuse(name);
  });
  defineProperty(stub, "prototype", { value: prototype, writable: false });
  defineProperty(prototype, "constructor", { value: stub });
  if (prototype === Function.prototype) globalThis.Function = stub;
  else setPrototypeOf(stub, globalThis.Function);
}
globalThis.eval = named("eval", () => refuse("eval"));

// The engine keeps no last match, and would answer undefined.
for (const name of "$1 $2 $3 $4 $5 $6 $7 $8 $9 $& lastMatch leftContext rightContext".split(" ")) {
  defineProperty(RegExp, name, {
    configurable: true,
    get() {
      throw require("errors").unsupported(`RegExp.${name}`, "use the result of match() or exec()");
    },
  });
}
