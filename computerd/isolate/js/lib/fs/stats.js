// Stats and Dirent, and the operations that answer with Stats.

const { toPath } = require("fs/arguments");

const BLOCK_BYTES = 4096;
const TIMES = ["atime", "mtime", "ctime", "birthtime"];
// The top four bits of a mode.
const TYPES = {
  FIFO: 1,
  CharacterDevice: 2,
  Directory: 4,
  BlockDevice: 6,
  File: 8,
  SymbolicLink: 10,
  Socket: 12,
};

function addTypeTests(Class, typeOf) {
  for (const [name, type] of Object.entries(TYPES)) {
    const value = function () {
      return typeOf(this) === type;
    };
    Object.defineProperty(Class.prototype, `is${name}`, { value, writable: true, configurable: true });
  }
}

class Dirent {
  #type;

  constructor(name, type, parentPath) {
    this.name = name;
    this.parentPath = parentPath;
    this.path = parentPath;
    this.#type = type;
  }

  static {
    addTypeTests(this, (entry) => entry.#type);
  }
}

class Stats {}
class BigIntStats {}

// As in Node 22, each Date is made on first use and is then an ordinary property.
function addDates(Class) {
  for (const name of TIMES) {
    const set = function (value) {
      Object.defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true });
    };
    const get = function () {
      return (this[name] = new Date(Math.round(Number(this[`${name}Ms`]))));
    };
    Object.defineProperty(Class.prototype, name, { get, set, enumerable: true, configurable: true });
  }
}

for (const Class of [Stats, BigIntStats]) {
  addTypeTests(Class, (stats) => Number(stats.mode) >> 12);
  addDates(Class);
}

function toStats([ino, mode, size, ...times], bigint) {
  const blocks = (Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES) / 512;
  const fields = { dev: 1, mode, nlink: 1, uid: 0, gid: 0, rdev: 0, blksize: BLOCK_BYTES, ino, size, blocks };
  TIMES.forEach((name, index) => (fields[`${name}Ms`] = times[index]));
  if (!bigint) return Object.assign(new Stats(), fields);
  const stats = new BigIntStats();
  for (const name of Object.keys(fields)) stats[name] = BigInt(Math.floor(fields[name]));
  TIMES.forEach((name, index) => {
    const fraction = times[index] - Math.floor(times[index]);
    stats[`${name}Ns`] = stats[`${name}Ms`] * 1_000_000n + BigInt(Math.floor(fraction * 1e6));
  });
  return stats;
}

function* stat(form, path, options, follow) {
  const request = ["stat", toPath(path), follow];
  try {
    return toStats(yield request, options?.bigint);
  } catch (error) {
    const absent = error.code === "ENOENT" || (follow && error.code === "ENOTDIR");
    if (absent && form === "sync" && options?.throwIfNoEntry === false) return undefined;
    throw error;
  }
}

module.exports = {
  Dirent,
  Stats,
  TYPES,
  toStats,
  stat(path, options) {
    return stat(this, path, options, true);
  },
  lstat(path, options) {
    return stat(this, path, options, false);
  },
};
