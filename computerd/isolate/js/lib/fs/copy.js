// copyFile and cp.

const errors = require("errors");
const { toPath, toBoolean, toModeBits } = require("fs/arguments");
const { COPYFILE_EXCL, S_IFMT, S_IFDIR } = require("fs/constants");

const SWITCHES = ["recursive", "errorOnExist", "dereference", "preserveTimestamps", "verbatimSymlinks"];

function toCopyOptions(given) {
  errors.expectType("options", "object", given);
  const options = { force: toBoolean(given, "force", true) };
  for (const name of SWITCHES) if (toBoolean(given, name)) options[name] = true;
  toModeBits(given.mode);
  if (given.filter !== undefined) errors.expectType("options.filter", "function", given.filter);
  if (options.dereference && options.verbatimSymlinks) {
    const message = 'Option "dereference" cannot be used in combination with option "verbatimSymlinks"';
    throw errors.nodeError(TypeError, "ERR_INCOMPATIBLE_OPTION_PAIR", message);
  }
  return options;
}

// The filter is the caller's code, so this copy goes an entry at a time.
function* copyFiltered(root, options, filter) {
  const { join } = require("path");
  const pending = [root];
  while (pending.length > 0) {
    const [source, dest] = pending.pop();
    const wanted = yield { wait: filter(source, dest) };
    if (wanted instanceof Promise) {
      const message =
        'Expected boolean to be returned from the "filter" function but got an instance of Promise.';
      throw errors.nodeError(TypeError, "ERR_INVALID_RETURN_VALUE", message);
    }
    if (!wanted) continue;
    yield ["cp", source, dest, { ...options, shallow: true }];
    const [, mode] = yield ["stat", source, Boolean(options.dereference)];
    if ((mode & S_IFMT) !== S_IFDIR) continue;
    const names = yield ["readdir", source, false, false];
    for (const name of names.reverse()) pending.push([join(source, name), join(dest, name)]);
  }
}

module.exports = {
  *copyFile(source, dest, mode) {
    yield [
      "copyFile",
      toPath(source, "src"),
      toPath(dest, "dest"),
      Boolean(toModeBits(mode) & COPYFILE_EXCL),
    ];
  },

  *cp(source, dest, given = {}) {
    const options = toCopyOptions(given);
    const pair = [toPath(source, "src"), toPath(dest, "dest")];
    if (given.filter) yield* copyFiltered(pair, options, given.filter);
    else yield ["cp", ...pair, options];
  },
};
