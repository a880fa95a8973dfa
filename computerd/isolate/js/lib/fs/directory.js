// opendir. The names are all read when the directory is opened.

const { deliver } = require("callbacks");
const { nodeError } = require("errors");

// Calls `work` for a promise, or for the callback if there is one.
function later(work, callback) {
  const outcome = Promise.resolve().then(work);
  if (callback === undefined) return outcome;
  outcome.then(
    (value) => deliver(callback, null, value),
    (error) => deliver(callback, error),
  );
  return undefined;
}

class Dir {
  #path;
  #entries;

  constructor(path, entries) {
    this.#path = path;
    this.#entries = entries.values();
  }

  get path() {
    return this.#path;
  }

  #remaining() {
    if (this.#entries === null) throw nodeError(Error, "ERR_DIR_CLOSED", "Directory handle was closed");
    return this.#entries;
  }

  readSync() {
    return this.#remaining().next().value ?? null;
  }

  closeSync() {
    this.#remaining();
    this.#entries = null;
  }

  read(callback) {
    return later(() => this.readSync(), callback);
  }

  close(callback) {
    return later(() => this.closeSync(), callback);
  }

  async *entries() {
    try {
      for (let entry = this.readSync(); entry !== null; entry = this.readSync()) yield entry;
    } finally {
      this.#entries = null;
    }
  }

  [Symbol.asyncIterator]() {
    return this.entries();
  }

  [Symbol.dispose]() {
    this.#entries = null;
  }

  async [Symbol.asyncDispose]() {
    this.#entries = null;
  }
}

module.exports = {
  Dir,
  *opendir(path, given) {
    const options = { ...require("fs/arguments").toOptions(given), withFileTypes: true };
    try {
      return new Dir(path, yield* require("fs/listing").readdir(path, options));
    } catch (error) {
      if (error.syscall === "scandir") {
        error.syscall = "opendir";
        error.message = error.message.replace("scandir", "opendir");
      }
      throw error;
    }
  },
};
