// Stacks as V8 writes them, with the user's own positions. The runtime's frames are left out, so a
// stack that a cell stored reads the same when another release replays it.
const { apply, defineProperty, getOwnPropertyDescriptor } = Reflect;
const { captureStackTrace } = Error;
const { lastIndexOf, slice, startsWith } = String.prototype;
const errorToString = Error.prototype.toString;

const RUNTIME = "computerd:";
const MAX_FRAMES = 10;
const shifts = { __proto__: null }; // by cell: where the transform moved text

// [file, line, column], or undefined for a frame that is not the user's.
function position(site) {
  let file = site.getFileName();
  if (!file || apply(startsWith, file, [RUNTIME])) return undefined;
  let line = site.getLineNumber();
  let column = site.getColumnNumber();
  if (apply(startsWith, file, ["cell-"])) {
    line--; // the line that announces its declarations
    const moves = shifts[file] ?? [];
    const moved = column;
    for (let i = 0; i < moves.length; i++) {
      if (moves[i][0] === line && moves[i][1] <= moved) column -= moves[i][2];
    }
  } else {
    column = require("loader/sources").lookups.originalColumn(file, line, column);
  }
  const version = apply(lastIndexOf, file, ["?"]);
  if (version > 0) file = apply(slice, file, [0, version]);
  return [file, line, column];
}

function heading(error) {
  try {
    return apply(errorToString, error, []);
  } catch {
    return "Error";
  }
}

function format(error, sites) {
  let stack = heading(error);
  for (let i = 0, shown = 0; i < sites.length && shown < MAX_FRAMES; i++) {
    const at = position(sites[i]);
    if (at === undefined) continue;
    const place = `${at[0]}:${at[1]}:${at[2]}`;
    const name = sites[i].getFunctionName();
    stack += name && name !== "<eval>" ? `\n    at ${name} (${place})` : `\n    at ${place}`;
    shown++;
  }
  return stack;
}

// The engine calls this for every new error, and every thrown value. It is also our one chance to
// see memory run out before a `catch` does: with no room for an error, the engine throws null.
const probe = { stack: undefined };
Error.stackTraceLimit = 2 * MAX_FRAMES;
Error.prepareStackTrace = (error, sites) => {
  if (error === probe) return sites;
  if (error === null) return engine.checkMemory(false);
  if (typeof error !== "object") return undefined;
  if (error instanceof InternalError) engine.checkMemory(error.message === "out of memory");
  return sites === null ? undefined : format(error, sites);
};
defineProperty(Error, "prepareStackTrace", { value: undefined, writable: true, configurable: true });

// With the stack exhausted, the hook above cannot run.
const stack = getOwnPropertyDescriptor(Error.prototype, "stack");
const engineStack = stack.get;
stack.get = function () {
  const text = apply(engineStack, this, []);
  return text === null ? heading(this) : text;
};
defineProperty(Error.prototype, "stack", stack);

module.exports = {
  shifts,
  format,
  // The current frames, unformatted: cheap enough to keep for every call that might fail.
  here() {
    captureStackTrace(probe);
    return probe.stack ?? [];
  },
};
