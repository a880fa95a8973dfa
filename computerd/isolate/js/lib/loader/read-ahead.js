// Answers that came with an earlier one, so that loading a package takes a few calls and not one for each file.
// They are dropped when the guest waits or makes a call of another kind, since a file may have changed by then.

const { expect } = require("core/module-table");

const MAX_LISTED_LENGTH = 1 << 17;
const PACKAGE = /^.*\/node_modules\/(?:@[^/]*\/)?[^/]*/s;

const answers = new Map(); // by the id of their request
const texts = new Map(); // by stamp
const sent = new Map(); // by package: {paths, listing} of the files that need not come again
let validAt; // the count of calls

function forget() {
  answers.clear();
  texts.clear();
}

function call(operation, args) {
  if (validAt !== host.callsMade()) forget();
  try {
    return host.callSync(`import.${operation}`, args);
  } finally {
    validAt = host.callsMade();
  }
}

function take(map, key) {
  if (validAt !== host.callsMade()) forget();
  const value = map.get(key);
  map.delete(key);
  return value;
}

function sentFrom(path) {
  const root = PACKAGE.exec(path)?.[0] ?? "";
  if (!sent.has(root)) sent.set(root, { paths: new Set(), listing: "" });
  return sent.get(root);
}

function noteSent(had, path) {
  if (had.paths.has(path)) return;
  had.paths.add(path);
  had.listing += `${path}\0`;
}

// The answer to `request`, with its text. `near` is a path in the package that it probably leads to.
function load(request, near, idOf) {
  const had = sentFrom(near);
  const fits = had.listing.length < Math.min(MAX_LISTED_LENGTH, host.limits.maxPayloadBytes / 8);
  const { source, ahead = "[]", sources = [], ...answer } = call("load", fits ? [...request, had.listing] : request);
  if (source === undefined) return answer;
  const [text, ...others] = host.native("modules.decode", source, ...sources);
  noteSent(had, answer.path);
  const entries = JSON.parse(ahead);
  for (const [itsRequest, itsAnswer, index] of entries) {
    answers.set(idOf(itsRequest), itsAnswer);
    if (index === null) continue;
    texts.set(itsAnswer.stamp, others[index]);
    noteSent(had, itsAnswer.path);
  }
  if (entries.length > 0) queueMicrotask(forget);
  if (sources.length > 0) expect(others.reduce((sum, each) => sum + each.length, 0));
  return { ...answer, text };
}

module.exports = { call, load, answerTo: (id) => take(answers, id), textOf: (stamp) => take(texts, stamp) };
