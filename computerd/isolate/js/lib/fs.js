// node:fs

const errors = require("errors");
const constants = require("fs/constants");
const { toPath } = require("fs/arguments");
const { inForm, NO_WATCHING, ON_DESCRIPTORS, OWNERS, UNSUPPORTED } = require("fs/forms");
const { Dirent, Stats } = require("fs/stats");
const { ReadStream, WriteStream } = require("fs/stream-classes");

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");

// What is not a path does not exist. A refusal by the bridge, though, is not an answer.
function asPath(path) {
  try {
    return toPath(path);
  } catch {
    return "";
  }
}

const existsAsync = (path) => host.call("fs.exists", [asPath(path)]);

function exists(path, callback) {
  errors.expectType("cb", "function", callback);
  existsAsync(path).then((found) => require("callbacks").deliver(callback, found));
}

function existsSync(path) {
  return host.callSync("fs.exists", [asPath(path)]);
}

const { F_OK, R_OK, W_OK, X_OK } = constants;
const promises = require("fs/promises");
const onDescriptors = inForm("callback", ON_DESCRIPTORS);

const fs = {
  ...inForm("callback"),
  ...inForm("sync"),
  ...onDescriptors,
  ...inForm("sync", ON_DESCRIPTORS),
  close: (fd, callback = (error) => error && host.reportUncaught(error)) => onDescriptors.close(fd, callback),
  createReadStream: (path, options) => new ReadStream(path, options),
  createWriteStream: (path, options) => new WriteStream(path, options),
  openAsBlob: async (path, options) =>
    new (require("buffer/blob").Blob)([await promises.readFile(path)], options),
  exists,
  existsSync,
  Dir: require("fs/directory").Dir, Dirent, Stats, ReadStream, WriteStream,
  FileReadStream: ReadStream, FileWriteStream: WriteStream,
  F_OK, R_OK, W_OK, X_OK, constants, promises,
};
Object.defineProperty(exists, PROMISIFIED, { value: existsAsync });
for (const name of ON_DESCRIPTORS["fs/read-write"]) {
  const value = async (...args) => ({ ...(await inForm("promise", ON_DESCRIPTORS)[name](...args)) });
  Object.defineProperty(fs[name], PROMISIFIED, { value });
}
fs.realpath.native = fs.realpath;
fs.realpathSync.native = fs.realpathSync;

for (const [name, advice] of Object.entries({ ...UNSUPPORTED, fchown: OWNERS })) {
  errors.unsupportedMembers(fs, "fs", [name, `${name}Sync`], advice);
}
module.exports = errors.unsupportedMembers(fs, "fs", ["watch", "watchFile", "unwatchFile"], NO_WATCHING);
