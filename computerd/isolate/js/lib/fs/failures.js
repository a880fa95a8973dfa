// Gives a failed call's error the fields that Node's have. The bridge sends only message, code and path.

const ERRNO = {
  __proto__: null,
  ENOENT: 2, E2BIG: 7, EBADF: 9, EACCES: 13, EBUSY: 16, EEXIST: 17, ENOTDIR: 20, EISDIR: 21, EINVAL: 22,
  EFBIG: 27, ENOSPC: 28, EROFS: 30, ENAMETOOLONG: 36, ENOTEMPTY: 39, ELOOP: 40,
};

class SystemError extends Error {}
Object.defineProperty(SystemError.prototype, "name", { value: "SystemError", writable: true });

// Assigned afresh, so that they are listed in Node's order.
function withFields(error, fields) {
  delete error.code;
  delete error.path;
  for (const name of Object.keys(fields)) if (fields[name] !== undefined) error[name] = fields[name];
  return error;
}

function explain(error, [name]) {
  const { code, message } = error;
  if (code in ERRNO) {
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

module.exports = { explain };
