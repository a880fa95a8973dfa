// Opening and closing, and what a descriptor can do besides reading and writing.

const { toPath, toFlags, toLength, toMode, toMilliseconds } = require("fs/arguments");
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = require("fs/constants");
const { fail } = require("fs/forms");
const openFiles = require("fs/open-files");

const WRITING = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

function* onFile(fd, syscall, name, ...args) {
  const { path, identity } = yield* openFiles.find(fd, syscall);
  return yield [name, path, ...args, identity];
}

// Writes are on disk before their cell answers or makes an outside call, so there is nothing to wait for.
function* synchronize(fd, syscall) {
  if (openFiles.toDescriptor(fd) <= 2) return;
  yield* require("fs/gathering").settle(yield* openFiles.find(fd, syscall));
}

module.exports = {
  *open(given, flag, givenMode) {
    const [path, flags, mode] = [toPath(given), toFlags(flag ?? "r"), toMode(givenMode ?? 0o666)];
    const identity = yield flags & WRITING ? ["openToWrite", path, flags, mode] : ["open", path, flags];
    return openFiles.add(path, identity, flags);
  },

  close: openFiles.close,
  fsync: (fd) => synchronize(fd, "fsync"),
  fdatasync: (fd) => synchronize(fd, "fdatasync"),

  *fstat(fd, options) {
    return require("fs/stats").toStats(yield* onFile(fd, "fstat", "fstat"), options?.bigint);
  },

  *ftruncate(fd, length = 0) {
    const size = toLength(length);
    if (!openFiles.isWritable(yield* openFiles.find(fd, "ftruncate"))) {
      yield* fail(require("fs/failures").systemError("EINVAL", "invalid argument", "ftruncate"));
    }
    yield* onFile(fd, "ftruncate", "ftruncate", size);
  },

  *fchmod(fd, mode) {
    yield* onFile(fd, "fchmod", "fchmod", toMode(mode));
  },

  *futimes(fd, atime, mtime) {
    yield* onFile(fd, "futime", "futimes", toMilliseconds(atime), toMilliseconds(mtime));
  },
};
