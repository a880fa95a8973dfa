// Operations on names, modes and times.

const errors = require("errors");
const { toPath, toOptions, toBoolean, toMode, toModeBits, encodeName } = require("fs/arguments");

const MAX_TIME_MS = 8.64e15;

function toMilliseconds(time) {
  const seconds = typeof time === "string" ? Number(time) : time;
  let ms = NaN;
  if (host.classOf(Object(time)) === "Date") ms = time.getTime();
  else if (typeof seconds === "number")
    ms = typeof time === "number" && time < 0 ? Date.now() : seconds * 1000;
  if (Math.abs(ms) <= MAX_TIME_MS) return ms;
  throw errors.invalidArgType("time", "an instance of Date or a time in seconds", time);
}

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
    yield ["rm", toPath(path), toBoolean(options, "recursive"), toBoolean(options, "force")];
  },

  *rmdir(path, options) {
    yield ["rmdir", toPath(path), toBoolean(toRemovalOptions(options), "recursive")];
  },

  *unlink(path) {
    yield ["unlink", toPath(path)];
  },

  *rename(oldPath, newPath) {
    yield ["rename", toPath(oldPath, "oldPath"), toPath(newPath, "newPath")];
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
