// The first script. It returns a function that builds the runtime and hands Python its entry points.
// `engine` holds the functions that Python provides.
return function boot(engine) {
  // Libraries get the standard globals as parameters, so a cell's `const Map` cannot reach them.
  const intrinsics = { __proto__: null };
  const capture = () => {
    for (const name of Object.getOwnPropertyNames(globalThis)) intrinsics[name] = globalThis[name];
  };
  const host = { __proto__: null };
  const loaded = { __proto__: null };

  function require(name) {
    const known = loaded[name];
    if (known !== undefined) return known.exports;
    const body = engine.library(name)(intrinsics);
    const module = (loaded[name] = { exports: {} });
    try {
      body(require, module, module.exports, host, engine);
    } catch (error) {
      delete loaded[name];
      throw error;
    }
    return module.exports;
  }

  capture();
  require("core/nondeterminism");
  require("core/corrections");
  require("core/lockdown");
  capture();
  for (const name of ["core/host", "core/globals"]) require(name);
  return require("core/cell");
};
