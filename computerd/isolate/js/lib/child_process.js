// node:child_process, on ws:container. Streams load only for the forms that have them.

const { checkText, toCommand } = require("child_process/command");
const { expectType, unsupportedMembers } = require("errors");

// Returns the command, and the text that names it in an error.
function toProgram(file, args, options) {
  if (!Array.isArray(args) && args !== undefined && args !== null) return toProgram(file, [], args);
  return [toCommand(file, args, options ?? undefined), [file, ...(args ?? [])].join(" ")];
}

function toShellLine(line, options) {
  const shell = typeof options?.shell === "string" ? options.shell : true;
  return toProgram(checkText("command", line), [], { ...options, shell });
}

// Returns the arguments before the callback, and the callback. `place` is its index when none is left out.
function withCallback(args, place) {
  const found = args.findIndex((each) => typeof each === "function");
  const callback = args[found < 0 ? place : found] ?? undefined;
  if (callback !== undefined) expectType("callback", "function", callback);
  return [found < 0 ? args : args.slice(0, found), callback];
}

function exec(command, ...rest) {
  const [[options], callback] = withCallback(rest, 1);
  return require("child_process/gathered").startGathering(...toShellLine(command, options), callback);
}

function execFile(file, ...rest) {
  const [[args, options], callback] = withCallback(rest, 2);
  return require("child_process/gathered").startGathering(...toProgram(file, args, options), callback);
}

for (const original of [exec, execFile]) {
  const value = (...args) => {
    const { promise, resolve, reject } = Promise.withResolvers();
    promise.child = original(...args, (error, stdout, stderr) =>
      error ? reject(Object.assign(error, { stdout, stderr })) : resolve({ stdout, stderr }),
    );
    return promise;
  };
  Object.defineProperty(value, "name", { value: original.name });
  Object.defineProperty(original, Symbol.for("nodejs.util.promisify.custom"), { value });
}

module.exports = {
  get ChildProcess() {
    return require("child_process/child").ChildProcess;
  },
  exec,
  execFile,
  execFileSync: (file, args, options) => require("child_process/sync").outputOf(...toProgram(file, args, options)),
  execSync: (command, options) => require("child_process/sync").outputOf(...toShellLine(command, options)),
  spawn: (file, args, options) => require("child_process/child").start(toCommand(file, args, options)),
  spawnSync: (file, args, options) => require("child_process/sync").spawnCommand(toCommand(file, args, options)),
};
unsupportedMembers(module.exports, "child_process", ["fork"], 'there is no IPC; use spawn("node", [file])');
