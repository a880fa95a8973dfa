// The promise, callback and synchronous forms of every operation, from one definition of each.
//
// An operation is a generator. It yields [name, ...args] to make the bridge call "fs.name", or
// {wait: value} to await a value, and is resumed with the outcome.

// Which library defines each, so that code loads only what it uses.
const LIBRARIES = {
  "fs/contents": ["readFile", "writeFile", "appendFile", "truncate"],
  "fs/entries": [
    "access", "chmod", "utimes", "lutimes", "mkdir", "mkdtemp", "rm", "rmdir", "unlink", "rename",
    "symlink", "readlink", "realpath",
  ],
  "fs/stats": ["stat", "lstat"],
  "fs/listing": ["readdir", "glob"],
  "fs/copy": ["copyFile", "cp"],
  "fs/directory": ["opendir"],
};
// In fs.promises, these are the methods of a FileHandle.
const ON_DESCRIPTORS = {
  "fs/descriptors": ["open", "close", "fstat", "fsync", "fdatasync", "ftruncate", "fchmod", "futimes"],
  "fs/read-write": ["read", "readv", "write", "writev"],
};

// What to do instead of each.
const OWNERS = "every file belongs to the superuser";
const UNSUPPORTED = {
  link: "use copyFile, which takes no room, or symlink",
  chown: OWNERS,
  lchown: OWNERS,
  lchmod: "a link has no mode of its own; use chmod",
  statfs: "use stat for a file's size",
};
const NO_WATCHING = "compare the results of stat instead";

// Fails an operation after a wait, so that the error goes to its callback. Without the wait its caller would get it.
function* fail(error) {
  yield { wait: undefined };
  throw error;
}

const explain = (error, request) => (request.length ? require("fs/failures").explain(error, request) : error);

function runSync(operation) {
  let step = operation.next();
  while (!step.done) {
    const request = step.value;
    let outcome;
    try {
      outcome = request.length ? host.callSync(`fs.${request[0]}`, request.slice(1)) : request.wait;
    } catch (error) {
      step = operation.throw(explain(error, request));
      continue;
    }
    step = operation.next(outcome);
  }
  return step.value;
}

async function runAsync(operation, step = operation.next()) {
  while (!step.done) {
    const request = step.value;
    let outcome;
    try {
      outcome = await (request.length ? host.call(`fs.${request[0]}`, request.slice(1)) : request.wait);
    } catch (error) {
      step = operation.throw(explain(error, request));
      continue;
    }
    step = operation.next(outcome);
  }
  return step.value;
}

// `read` and `write` give { bytesRead, buffer } and the like, with no prototype. A callback gets those as arguments.
function resultsOf(outcome) {
  if (outcome === undefined) return [];
  return Object.getPrototypeOf(outcome) === null ? Object.values(outcome) : [outcome];
}

// `start(args)` begins an operation, with the form's name as its `this`.
const FORMS = {
  promise: (start) => (...args) => runAsync(start(args)),
  sync: (start) => (...args) => runSync(start(args)),
  callback: (start) => (...args) => {
    const callback = args.pop();
    if (typeof callback !== "function") throw require("errors").invalidArgType("cb", "function", callback);
    const { deliver } = require("callbacks");
    const operation = start(args);
    // The first step checks the arguments, and bad ones throw here and now.
    runAsync(operation, operation.next()).then(
      (outcome) => deliver(callback, null, ...resultsOf(outcome)),
      (error) => deliver(callback, error),
    );
  },
};

function inForm(form, libraries = LIBRARIES) {
  const members = {};
  for (const library of Object.keys(libraries)) {
    for (const name of libraries[library]) {
      const key = form === "sync" ? `${name}Sync` : name;
      const member = FORMS[form]((args) => require(library)[name].apply(form, args));
      members[key] = Object.defineProperty(member, "name", { value: key });
    }
  }
  return members;
}

module.exports = { inForm, fail, NO_WATCHING, ON_DESCRIPTORS, OWNERS, UNSUPPORTED };
