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
};

const UNSUPPORTED = ["opendir", "link", "chown", "lchown", "lchmod", "statfs"];
const WHOLE_FILES = "use readFile, writeFile or appendFile";

function callArguments([name, ...args]) {
  return [`fs.${name}`, args];
}

const explain = (error, request) => (request.length ? require("fs/failures").explain(error, request) : error);

function runSync(operation) {
  let step = operation.next();
  while (!step.done) {
    const request = step.value;
    let outcome;
    try {
      outcome = request.length ? host.callSync(...callArguments(request)) : request.wait;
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
      outcome = await (request.length ? host.call(...callArguments(request)) : request.wait);
    } catch (error) {
      step = operation.throw(explain(error, request));
      continue;
    }
    step = operation.next(outcome);
  }
  return step.value;
}

// A throw in a callback is nobody's rejection: it is reported as a throw in a timer is.
function deliver(callback, ...results) {
  try {
    callback(...results);
  } catch (error) {
    host.reportUncaught(error);
  }
}

// `start(args)` begins an operation, with the form's name as its `this`.
const FORMS = {
  promise: (start) => (...args) => runAsync(start(args)),
  sync: (start) => (...args) => runSync(start(args)),
  callback: (start) => (...args) => {
    const callback = args.pop();
    if (typeof callback !== "function") throw require("errors").invalidArgType("cb", "function", callback);
    const operation = start(args);
    // The first step checks the arguments, and bad ones throw here and now.
    runAsync(operation, operation.next()).then(
      (value) => (value === undefined ? deliver(callback, null) : deliver(callback, null, value)),
      (error) => deliver(callback, error),
    );
  },
};

function inForm(form) {
  const members = {};
  for (const library of Object.keys(LIBRARIES)) {
    for (const name of LIBRARIES[library]) {
      const key = form === "sync" ? `${name}Sync` : name;
      const member = FORMS[form]((args) => require(library)[name].apply(form, args));
      members[key] = Object.defineProperty(member, "name", { value: key });
    }
  }
  return members;
}

module.exports = { inForm, deliver, UNSUPPORTED, WHOLE_FILES };
