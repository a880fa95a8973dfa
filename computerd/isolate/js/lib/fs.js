// node:fs

const errors = require("errors");
const constants = require("fs/constants");
const { toPath } = require("fs/arguments");
const { inForm, deliver, UNSUPPORTED, WHOLE_FILES } = require("fs/forms");
const { Dirent, Stats } = require("fs/stats");

const ON_DESCRIPTORS = [
  "close", "read", "readv", "write", "writev", "fstat", "fsync", "fdatasync", "ftruncate", "fchmod", "fchown",
  "futimes",
];
const STREAMS_AND_WATCHERS = [
  "ReadStream", "WriteStream", "Dir", "openAsBlob", "watch", "watchFile", "unwatchFile",
];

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
  existsAsync(path).then((found) => deliver(callback, found));
}

function existsSync(path) {
  return host.callSync("fs.exists", [asPath(path)]);
}

const { F_OK, R_OK, W_OK, X_OK } = constants;
const fs = { ...inForm("callback"), ...inForm("sync"), exists, existsSync, Dirent, Stats };
Object.assign(fs, { F_OK, R_OK, W_OK, X_OK, constants, promises: require("fs/promises") });
Object.defineProperty(exists, Symbol.for("nodejs.util.promisify.custom"), { value: existsAsync });
fs.realpath.native = fs.realpath;
fs.realpathSync.native = fs.realpathSync;

const inBothForms = [...UNSUPPORTED, ...ON_DESCRIPTORS].flatMap((name) => [name, `${name}Sync`]);
errors.unsupportedMembers(fs, "fs", [...inBothForms, ...STREAMS_AND_WATCHERS]);
const OPENERS = ["open", "openSync", "createReadStream", "createWriteStream"];
module.exports = errors.unsupportedMembers(fs, "fs", OPENERS, WHOLE_FILES);
