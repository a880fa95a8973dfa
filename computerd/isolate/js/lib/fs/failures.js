// Gives a failed call's error the fields that Node's have. The bridge sends only message, code and path.

const ERRNO = require("os/constants").errno;

class SystemError extends Error {}
Object.defineProperty(SystemError.prototype, "name", { value: "SystemError", writable: true });

// Assigned afresh, so that they are listed in Node's order.
function withFields(error, fields) {
  delete error.code;
  delete error.path;
  for (const name of Object.keys(fields)) if (fields[name] !== undefined) error[name] = fields[name];
  return error;
}

const TO_READ =
  "Read it in pieces: " +
  "`for await (const line of readline.createInterface({ input: fs.createReadStream(path) }))`, " +
  "or `fs.openSync` and `fs.readSync` for a range of bytes";
const TO_WRITE = "Write it with `fs.createWriteStream`, or give `writeFile` a descriptor from `fs.openSync`";
const TO_BATCH = "Move more in each call, or use `fs.createReadStream` or `fs.createWriteStream`";
// By operation and code: the way past a limit.
const ADVICE = {
  "readFile ERR_FS_FILE_TOO_LARGE": TO_READ,
  "readFile ERR_MAX_RESPONSE_BYTES": TO_READ,
  "openAndRead ERR_FS_FILE_TOO_LARGE": TO_READ,
  "writeFile ERR_MAX_PAYLOAD_BYTES": TO_WRITE,
  "writeFile ERR_MAX_REQUEST_BYTES": TO_WRITE,
  "read ERR_MAX_CALLS": TO_BATCH,
  "write ERR_MAX_CALLS": TO_BATCH,
};

function explain(error, [name]) {
  const { code, message } = error;
  const advice = ADVICE[`${name} ${code}`];
  if (advice) {
    const advised = `${message}. ${advice}`;
    return Object.assign(error, { stack: error.stack.replace(message, () => advised), message: advised });
  }
  if (Object.hasOwn(ERRNO, code)) {
    const [, syscall = name, quoted] = /^\w+: [^,]+, (\w+)(?: '(.*)')?$/s.exec(message) ?? [];
    const path = error.path ?? (quoted === "" || quoted?.startsWith("' -> '") ? "" : undefined);
    const lead = `${path}' -> '`;
    const dest = quoted?.startsWith(lead) ? quoted.slice(lead.length) : undefined;
    return withFields(error, { errno: -ERRNO[code], code, syscall, path, dest });
  }
  const refusal = /^ERR_FS_/.test(code) && /^[^:]+: (\w+) returned (\w+) \((.*)$/s.exec(message);
  if (!refusal) return error;
  const [, syscall, cause, rest] = refusal;
  const { path = "" } = error;
  const errno = ERRNO[cause];
  const info = { code: cause, message: rest.slice(0, -`) ${path}`.length), path, syscall, errno };
  Object.setPrototypeOf(error, SystemError.prototype);
  return withFields(error, { code, info, errno, syscall, path });
}

// For a failure that the guest finds without a call.
function systemError(code, description, syscall) {
  return Object.assign(new Error(`${code}: ${description}, ${syscall}`), { errno: -ERRNO[code], code, syscall });
}

module.exports = { explain, systemError };
