// Stacks as V8 writes them, with the user's own positions. The runtime's frames are left out, so a
// stack that a cell stored reads the same when another release replays it.
const { apply, defineProperty, getOwnPropertyDescriptor } = Reflect;
const { captureStackTrace } = Error;
const { lastIndexOf, slice, startsWith } = String.prototype;
const errorToString = Error.prototype.toString;

const RUNTIME = "computerd:";
const MAX_FRAMES = 10;
const hidden = (value) => ({ __proto__: null, value, writable: true, configurable: true });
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
    if (line === 1 && site.getFunction() !== null) column++; // the engine counts that line from 0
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

function format(error, sites, namesThrower = true) {
  let stack = heading(error);
  // It tells "the callback is not a function" from "the method is not a function".
  if (namesThrower && sites.length > 0 && error instanceof TypeError && position(sites[0]) === undefined) {
    stack += "\n    at <built-in> (native)";
  }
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

// The engine calls this for every new error, and for other thrown values. An Error keeps its frames
// until `stack` is first read. This is also our chance to see memory run out before a `catch` does.
const probe = { stack: undefined };
Error.stackTraceLimit = 2 * MAX_FRAMES;
Error.prepareStackTrace = (error, sites) => {
  if (error === probe) return sites;
  if (error === null) return engine.nullThrown(); // thrown when there is no room for an error
  if (error instanceof InternalError && error.message.startsWith("out of memory")) engine.outOfMemory();
  return error instanceof DOMException ? format(error, sites) : sites;
};
defineProperty(Error, "prepareStackTrace", hidden(undefined));

const formatted = new WeakMap();
const framesOf = getOwnPropertyDescriptor(Error.prototype, "stack").get;
defineProperty(Error.prototype, "stack", {
  get() {
    const sites = apply(framesOf, this, []);
    if (sites === undefined) return undefined;
    // With the engine's stack exhausted, the hook above cannot run and there are no frames.
    if (!formatted.has(this)) formatted.set(this, format(this, sites ?? []));
    return formatted.get(this);
  },
  set(value) {
    defineProperty(this, "stack", hidden(value));
  },
});

// The current frames, unformatted: cheap enough to keep for every call that might fail.
function here(below) {
  captureStackTrace(probe, below);
  return probe.stack ?? [];
}

Error.captureStackTrace = {
  captureStackTrace(target, below) {
    defineProperty(target, "stack", hidden(format(target, here(below), false)));
  },
}.captureStackTrace;

module.exports = {
  shifts,
  format,
  here,
  // For a syntax error that the parser raised, the file it was reading.
  parsedFile(error) {
    const site = error instanceof SyntaxError ? apply(framesOf, error, [])?.[0] : undefined;
    return site?.getFunction() === null ? position(site)?.[0] : undefined;
  },
};
