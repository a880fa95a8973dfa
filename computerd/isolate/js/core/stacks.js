// Stacks as V8 writes them, with the user's own positions. The runtime's frames are left out, so a
// stack that a cell stored reads the same when another release replays it.
const { apply, defineProperty, getOwnPropertyDescriptor, getPrototypeOf } = Reflect;
const { captureStackTrace, isError } = Error;
const { hasOwn } = Object;
const { lastIndexOf, slice, startsWith } = String.prototype;

const RUNTIME = "computerd:";
const JSON_TEXT = "<input>"; // the file that the engine blames when JSON.parse fails
const MAX_FRAMES = 10;
const hidden = (value) => ({ __proto__: null, value, writable: true, configurable: true });
const shifts = { __proto__: null }; // by cell: where the transform moved text

// [file, line, column], or undefined for a frame that is not the user's.
function position(site) {
  let file = site.getFileName();
  if (!file || apply(startsWith, file, [RUNTIME])) return undefined;
  // Every source gets a line in front, because the engine miscounts the columns of its first.
  const line = site.getLineNumber() - (file === JSON_TEXT ? 0 : 1);
  let column = site.getColumnNumber();
  if (apply(startsWith, file, ["cell-"])) {
    const moves = shifts[file] ?? [];
    const moved = column;
    for (let i = 0; i < moves.length; i++) {
      const into = moved - (moves[i][1] - moves[i][2]); // a position inside an insertion goes to its start
      if (moves[i][0] === line && into > 0) column -= into < moves[i][2] ? into : moves[i][2];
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
    // As Error.prototype.toString, which would copy a huge message.
    const { name = "Error", message = "" } = error;
    const first = typeof name === "string" ? name : `${name}`;
    const second = typeof message === "string" ? message : `${message}`;
    return first === "" || second.length === 0 ? first + second : first + ": " + second;
  } catch {
    return "Error";
  }
}

function userFrames(sites, limit) {
  const frames = [];
  for (let i = 0; i < sites.length && frames.length < limit; i++) {
    const at = position(sites[i]);
    if (at === undefined) continue;
    const place = `${at[0]}:${at[1]}:${at[2]}`;
    const found = sites[i].getFunctionName();
    const name = found && found !== "<eval>" ? found : null;
    const text = name ? `${name} (${place})` : place;
    frames[frames.length] = { file: at[0], line: at[1], column: at[2], name, text };
  }
  return frames;
}

function listing(frames) {
  let lines = "";
  for (let i = 0; i < frames.length; i++) lines += `\n    at ${frames[i].text}`;
  return lines;
}

function format(error, sites, namesThrower = true, limit = MAX_FRAMES) {
  // It tells "the callback is not a function" from "the method is not a function".
  const builtIn = namesThrower && sites.length > 0 && error instanceof TypeError && !position(sites[0]);
  return heading(error) + (builtIn ? "\n    at <built-in> (native)" : "") + listing(userFrames(sites, limit));
}

// As the user's Error.prepareStackTrace and Error.stackTraceLimit would have it.
let preparing = false;
function customized(error, sites, namesThrower) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  if (typeof prepareStackTrace !== "function" || preparing) {
    return format(error, sites, namesThrower, stackTraceLimit);
  }
  preparing = true;
  try {
    return prepareStackTrace(error, require("call-sites").callSites(userFrames(sites, stackTraceLimit)));
  } finally {
    preparing = false;
  }
}

// `new Traced(error, sites)` gives the error itself these private fields.
class Traced extends function (error) {
  return error;
} {
  #sites;
  #stack;

  constructor(error, sites) {
    super(error);
    this.#sites = sites;
  }

  static sitesOf(error) {
    return #sites in error ? error.#sites : undefined;
  }

  static stackOf(error) {
    // With the engine's stack exhausted, `onThrow` cannot run and there are no frames.
    if (!(#sites in error)) new Traced(error, []);
    return (error.#stack ??= customized(error, error.#sites));
  }
}

const enginesStack = getOwnPropertyDescriptor(Error.prototype, "stack").get; // null if `onThrow` failed
const stackProperty = {
  __proto__: null,
  configurable: true,
  get() {
    return isError(this) ? Traced.stackOf(this) : undefined;
  },
  set(value) {
    defineProperty(this, "stack", hidden(value));
  },
};
defineProperty(Error.prototype, "stack", stackProperty);

const probe = { stack: undefined };
let probed;
let lastThrown; // the latest thrown value that is no Error, and its sites
let lastThrownAt;

// The engine calls this for every new error. An Error keeps its frames until `stack` is first read.
// This is also our chance to see memory run out before a `catch` does.
//
// It must run none of the user's code, because a replay does not repeat every call of it: syntax errors are not
// in the log, and whether the engine calls it for a value that is no Error depends on what it last compiled.
function onThrow(error, sites) {
  if (error === probe) {
    probed = sites;
    return undefined; // so that this does not count as an error made
  }
  if (isError(error)) {
    if (Traced.sitesOf(error) !== undefined || apply(enginesStack, error, []) !== undefined) return sites;
    const isInternal = getPrototypeOf(error) === InternalError.prototype;
    if (isInternal && apply(startsWith, messageOf(error), ["out of memory"])) engine.outOfMemory();
    new Traced(error, sites);
    // An own property, for JSON.stringify(error, Object.getOwnPropertyNames(error)).
    if (!hasOwn(error, "stack")) defineProperty(error, "stack", stackProperty);
  } else if (typeof error === "object" && engine.classOf(error) === "DOMException") {
    if (!hasOwn(error, "stack")) return format(error, sites);
  } else if (!apply(startsWith, sites[0]?.getFileName() ?? RUNTIME, [RUNTIME])) {
    if (error !== lastThrown || !isPassingOn(lastThrownAt, sites)) lastThrownAt = sites;
    lastThrown = error;
  }
  return sites;
}

// Files run in a context of their own, and the engine reports a value again as it passes from there to a cell.
function isPassingOn(before, now) {
  if (before === undefined || before.length <= now.length) return false;
  const then = before[before.length - now.length];
  return (
    then.getFileName() === now[0].getFileName() &&
    then.getLineNumber() === now[0].getLineNumber() &&
    then.getColumnNumber() === now[0].getColumnNumber()
  );
}

function messageOf(error) {
  const found = getOwnPropertyDescriptor(error, "message");
  return found !== undefined && hasOwn(found, "value") && typeof found.value === "string" ? found.value : "";
}

// The engine's own settings are put out of reach.
Error.stackTraceLimit = 2 * MAX_FRAMES;
Error.prepareStackTrace = onThrow;
defineProperty(Error, "stackTraceLimit", hidden(MAX_FRAMES));
defineProperty(Error, "prepareStackTrace", hidden(undefined));

// The current frames, unformatted: cheap enough to keep for every call that might fail.
function here(below) {
  captureStackTrace(probe, below);
  const sites = probed ?? [];
  probed = undefined; // a site holds its function
  return sites;
}

Error.captureStackTrace = {
  captureStackTrace(target, below) {
    defineProperty(target, "stack", hidden(customized(target, here(below), false)));
  },
}.captureStackTrace;

// The file name of the nearest code that is not the runtime's, if that is an imported file's.
function callingFile() {
  const sites = here();
  for (let i = 0; i < sites.length; i++) {
    const file = sites[i].getFileName();
    if (file && !apply(startsWith, file, [RUNTIME])) return apply(lastIndexOf, file, ["?"]) > 0 ? file : undefined;
  }
  return undefined;
}

module.exports = {
  callingFile,
  shifts,
  format,
  here,

  // The frames of a failed cell's error, whatever its `stack` was made to say.
  framesOfThrown(thrown) {
    const sites = isError(thrown) ? Traced.sitesOf(thrown) : thrown === lastThrown ? lastThrownAt : null;
    return listing(userFrames(sites ?? [], MAX_FRAMES));
  },

  // [message, line, column] of an error that compiling a cell raised. Nothing rolls this back, so it
  // may neither run the user's code nor load a library.
  parserError(error) {
    const site = Traced.sitesOf(error)?.[0];
    const at = site && position(site);
    return [messageOf(error), at ? at[1] : 1, at ? at[2] : 1];
  },

  // For a syntax error that the parser raised, the file it was reading.
  parsedFile(error) {
    const site = isError(error) && error instanceof SyntaxError ? Traced.sitesOf(error)?.[0] : undefined;
    return site?.getFunction() === null ? position(site)?.[0] : undefined;
  },
};
