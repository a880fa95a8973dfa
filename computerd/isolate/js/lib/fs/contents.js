// Reading and writing whole files, by a path, a descriptor or a FileHandle.

const { checkSignalOption } = require("checks");
const errors = require("errors");
const { isUtf8, toPath, toOptions, toBytes, toFlags, toLength, toMode } = require("fs/arguments");
const { O_RDWR } = require("fs/constants");
const { fail } = require("fs/forms");

const BATCH_BYTES = 1 << 20;

// The synchronous forms take no signal.
const isAborted = (form, { signal }) => form !== "sync" && checkSignalOption(signal)?.aborted;

// A descriptor, or else a path.
function toFile(file) {
  if (typeof file === "number") return require("fs/open-files").toDescriptor(file);
  const isHandle = typeof file?.fd === "number" && file instanceof require("fs/file-handle").FileHandle;
  return isHandle ? file.fd : toPath(file);
}

const isIterable = (data) =>
  typeof data === "object" &&
  !ArrayBuffer.isView(data) &&
  (data?.[Symbol.iterator] || data?.[Symbol.asyncIterator]);

// Many small pieces make one write. What came before a failure is written too, as in Node.
async function* batches(pieces, { encoding, signal }) {
  const { Buffer } = require("buffer");
  let parts = [];
  let size = 0;
  try {
    for await (const piece of pieces) {
      if (signal?.aborted) throw errors.abortError(signal);
      const bytes = ArrayBuffer.isView(piece) ? toBytes(piece).slice() : Buffer.from(piece, encoding);
      parts.push(bytes);
      if ((size += bytes.length) < BATCH_BYTES) continue;
      const batch = Buffer.concat(parts);
      [parts, size] = [[], 0];
      yield batch;
    }
  } finally {
    if (size > 0) yield Buffer.concat(parts);
  }
}

function* writePieces(file, pieces, flags, mode, options) {
  const { open, close } = require("fs/descriptors");
  const source = batches(pieces, options);
  // The first batch is asked for at once, so that a stream which fails meanwhile has a listener.
  let coming = source.next();
  coming.catch(() => {});
  let fd;
  try {
    fd = typeof file === "number" ? file : yield* open(file, flags, mode);
    for (let step = yield { wait: coming }; !step.done; step = yield { wait: (coming = source.next()) }) {
      yield* require("fs/transfer").writeAll("promise", fd, step.value, null);
    }
  } finally {
    source.return().catch(() => {});
    if (fd !== undefined && fd !== file) yield* close(fd);
  }
}

function* write(form, path, data, given, defaultFlag) {
  const options = toOptions(given);
  const bytes = form === "promise" && isIterable(data) ? null : toBytes(data, options.encoding);
  const [flags, file, mode] = [toFlags(options.flag || defaultFlag), toFile(path), toMode(options.mode ?? 0o666)];
  if (isAborted(form, options)) yield* fail(errors.abortError(options.signal));
  if (bytes === null) yield* writePieces(file, data, flags, mode, options);
  else if (typeof file === "number") yield* require("fs/transfer").writeAll(form, file, bytes, null);
  else yield ["writeFile", file, bytes, flags, mode];
}

function* read(form, file, flags) {
  if (typeof file === "number") return yield* require("fs/transfer").readRest(form, file);
  return yield flags === 0 || flags === O_RDWR ? ["readFile", file] : ["openAndRead", file, flags];
}

module.exports = {
  *readFile(path, given) {
    const options = toOptions(given);
    const { encoding } = options;
    const [flags, file] = [toFlags(options.flag ?? "r"), toFile(path)];
    if (isAborted(this, options)) yield* fail(errors.abortError(options.signal));
    const bytes = yield* read(this, file, flags);
    if (encoding && isUtf8(encoding)) return host.native("text.decodeUtf8", bytes);
    const buffer = require("buffer/bytes").asBuffer(bytes);
    return encoding ? buffer.toString(encoding) : buffer;
  },

  writeFile(path, data, options) {
    return write(this, path, data, options, "w");
  },

  appendFile(path, data, options) {
    return write(this, path, data, options, "a");
  },

  *truncate(path, length = 0) {
    const file = toFile(path);
    if (typeof file === "number") yield* require("fs/descriptors").ftruncate(file, length);
    else yield ["truncate", file, toLength(length)];
  },
};
