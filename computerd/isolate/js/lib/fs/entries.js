// Operations on names, modes and times.

const errors = require("errors");
const { toPath, toOptions, toBoolean, toMode, toModeBits, toMilliseconds, encodeName } = require("fs/arguments");

const sparingOpenFiles = (request) => require("fs/open-files").sparingOpenFiles(request);

function toRemovalOptions(options = {}) {
  errors.expectType("options", "object", options);
  return options;
}

function* answerWithName(operation, path, given, name) {
  const options = toOptions(given);
  return encodeName(yield [operation, toPath(path, name)], options);
}

module.exports = {
  *access(path, mode) {
    yield ["access", toPath(path), toModeBits(mode)];
  },

  *chmod(path, mode) {
    yield ["chmod", toPath(path), toMode(mode)];
  },

  *utimes(path, atime, mtime) {
    yield ["utimes", toPath(path), toMilliseconds(atime), toMilliseconds(mtime), true];
  },

  *lutimes(path, atime, mtime) {
    yield ["utimes", toPath(path), toMilliseconds(atime), toMilliseconds(mtime), false];
  },

  *mkdir(path, given) {
    const options = typeof given === "number" || typeof given === "string" ? { mode: given } : (given ?? {});
    const first = yield [
      "mkdir",
      toPath(path),
      toMode(options.mode ?? 0o777),
      toBoolean(options, "recursive"),
    ];
    return first ?? undefined;
  },

  *rm(path, given) {
    const options = toRemovalOptions(given);
    yield* sparingOpenFiles(["rm", toPath(path), toBoolean(options, "recursive"), toBoolean(options, "force")]);
  },

  *rmdir(path, options) {
    yield* sparingOpenFiles(["rmdir", toPath(path), toBoolean(toRemovalOptions(options), "recursive")]);
  },

  *unlink(path) {
    yield* sparingOpenFiles(["unlink", toPath(path)]);
  },

  *rename(oldPath, newPath) {
    yield* sparingOpenFiles(["rename", toPath(oldPath, "oldPath"), toPath(newPath, "newPath")]);
  },

  *symlink(target, path, type) {
    if (typeof type === "string" && !["dir", "file", "junction"].includes(type)) {
      const message = `Symlink type must be one of "dir", "file", or "junction". Received "${type}"`;
      throw errors.nodeError(Error, "ERR_FS_INVALID_SYMLINK_TYPE", message);
    }
    yield ["symlink", toPath(target, "target"), toPath(path)];
  },

  mkdtemp: (prefix, options) => answerWithName("mkdtemp", prefix, options, "prefix"),
  readlink: (path, options) => answerWithName("readlink", path, options),
  realpath: (path, options) => answerWithName("realpath", path, options),
};
