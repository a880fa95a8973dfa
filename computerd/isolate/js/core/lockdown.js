// Takes away what could not be replayed, and every way to turn a string into code.
const { defineProperty, getPrototypeOf, setPrototypeOf } = Object;

for (const name of ["WeakRef", "FinalizationRegistry", "SharedArrayBuffer", "Atomics"]) {
  delete globalThis[name];
}

function refusing(name) {
  const stub = function () {
    throw new EvalError(`${name} is not available: code cannot be made from strings. Send it as a cell.`);
  };
  defineProperty(stub, "name", { value: name });
  defineProperty(stub, "length", { value: 1 });
  return stub;
}

for (const example of [function () {}, function* () {}, async function () {}, async function* () {}]) {
  const prototype = getPrototypeOf(example);
  const stub = refusing(prototype.constructor.name);
  defineProperty(stub, "prototype", { value: prototype, writable: false });
  defineProperty(prototype, "constructor", { value: stub });
  if (prototype === Function.prototype) globalThis.Function = stub;
  else setPrototypeOf(stub, globalThis.Function);
}
globalThis.eval = refusing("eval");

// The engine keeps no last match, and would answer undefined.
for (const name of "$1 $2 $3 $4 $5 $6 $7 $8 $9 $& lastMatch leftContext rightContext".split(" ")) {
  defineProperty(RegExp, name, {
    configurable: true,
    get() {
      throw require("errors").unsupported(`RegExp.${name}`, "use the result of match() or exec()");
    },
  });
}
