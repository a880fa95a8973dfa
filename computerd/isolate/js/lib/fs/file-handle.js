// What fs.promises.open gives.

const { nodeError, unsupportedMembers } = require("errors");
const EventEmitter = require("events");
const { inForm, ON_DESCRIPTORS, OWNERS } = require("fs/forms");

const WEB_CHUNK_BYTES = 64 * 1024;
const operations = { ...inForm("promise"), ...inForm("promise", ON_DESCRIPTORS) };

// Method: [operation, the system call that its errors name]
const METHODS = {
  appendFile: ["appendFile", "writeFile"],
  chmod: ["fchmod"],
  datasync: ["fdatasync"],
  read: ["read"],
  readFile: ["readFile"],
  readv: ["readv"],
  stat: ["fstat"],
  sync: ["fsync"],
  truncate: ["ftruncate"],
  utimes: ["futimes"],
  write: ["write"],
  writeFile: ["writeFile"],
  writev: ["writev"],
};

class FileHandle extends EventEmitter {
  #fd;
  #pending = new Set();
  #closed;
  #hasWebStream = false;

  constructor(fd) {
    super();
    this.#fd = fd;
  }

  static {
    for (const [method, [name, syscall = name]] of Object.entries(METHODS)) {
      const value = async function (...args) {
        if (this.#fd === -1) throw Object.assign(nodeError(Error, "EBADF", "file closed"), { syscall });
        const running = operations[name](this.#fd, ...args);
        this.#pending.add(running);
        try {
          return await running;
        } finally {
          this.#pending.delete(running);
        }
      };
      Object.defineProperty(value, "name", { value: method });
      Object.defineProperty(this.prototype, method, { value, writable: true, configurable: true });
    }
  }

  get fd() {
    return this.#fd;
  }

  // Bound, since `finally(handle.close)` works in Node. It waits for what has been started.
  close = () => {
    const fd = this.#fd;
    if (fd !== -1) {
      this.#fd = -1;
      this.#closed = Promise.allSettled(this.#pending).then(() => operations.close(fd));
      this.emit("close");
    }
    return this.#closed;
  };

  [Symbol.asyncDispose]() {
    return this.close();
  }

  createReadStream(options) {
    return require("fs").createReadStream(undefined, { ...options, fd: this });
  }

  createWriteStream(options) {
    return require("fs").createWriteStream(undefined, { ...options, fd: this });
  }

  readLines(options) {
    return require("readline").createInterface({ input: this.createReadStream(options) });
  }

  readableWebStream({ autoClose = false } = {}) {
    if (this.#fd === -1 || this.#hasWebStream) {
      const state = this.#fd === -1 ? "closed" : "locked";
      throw nodeError(Error, "ERR_INVALID_STATE", `Invalid state: The FileHandle is ${state}`);
    }
    this.#hasWebStream = true;
    const finish = () => (autoClose ? this.close() : undefined);
    const pull = async (controller) => {
      const { view } = controller.byobRequest;
      const count = this.#fd === -1 ? 0 : (await this.read(view)).bytesRead;
      if (count === 0) {
        await finish();
        controller.close();
      }
      controller.byobRequest?.respond(count);
    };
    const source = { type: "bytes", autoAllocateChunkSize: WEB_CHUNK_BYTES, pull, cancel: finish };
    return new (require("stream/web").ReadableStream)(source);
  }
}
unsupportedMembers(FileHandle.prototype, "FileHandle", ["chown"], OWNERS);

module.exports = { FileHandle, open: async (...args) => new FileHandle(await operations.open(...args)) };
