// Which instance of a module a request gets.
//
// A record is one instance of one version of a module. A link is a request with the record it led to.
// When a link leads elsewhere or to other content, every record that relied on it is retired: it keeps
// working for those who hold it, and the next request makes a new one. Nothing that is current may hold
// a retired record, or it would never be freed.

const { builtinName, loadBuiltin, lackingBuiltin } = require("loader/builtins");
const { declareFor } = require("loader/file-globals");
const readAhead = require("loader/read-ahead");
const { CELL, cache } = require("loader/require");
const { pathOf, rememberText } = require("loader/sources");
const { abandon, settle, unloadUnwanted } = require("loader/units");

const PATH = /^(\/|\.\.?(\/|$))/;
const TYPESCRIPT = /^\/.*\.[cm]?ts$/s;
const LINKS_PER_CALL = 1000;

const records = new Map(); // by path: the current one for each suffix, all of one stamp
const deleted = new Set(); // records that left require.cache, and still hold their instance
const links = new Map();
let round = 0; // each link is checked at most once in a round
let quietAt; // the count of calls when the last request ended, until the guest next waits

// What a record of each format needs beyond the common fields.
const FORMATS = {
  builtin: ({ path }) => ({ exports: () => loadBuiltin(builtinName(path)) }),
  host({ path }, { functions }) {
    const exports = require("loader/host-modules").create(path, functions);
    return { exports: () => exports };
  },
  json: (record) => require("loader/commonjs").json(record),
  commonjs: (record) => require("loader/commonjs").compile(record),
  script: (record) => require("loader/commonjs").detect(record),
  module: () => ({}),
};

const directoryOf = (path) =>
  path.startsWith("/") ? path.slice(0, path.lastIndexOf("/")) || "/" : CELL.directory;

function createRecord(answer, text) {
  const { path, format, stamp, suffix = "", typed = path.endsWith("ts") && TYPESCRIPT.test(path) } = answer;
  const record = {
    path,
    suffix,
    format,
    stamp,
    text,
    shifts: undefined, // where taking out the types moved the text
    directory: directoryOf(path),
    found: new Map(), // by require()'s specifier: an instance keeps the dependencies it once had
    uses: new Set(), // links
    reachedBy: new Set(), // links
    retired: false,
    failed: false, // not even its holders may use it
  };
  if (text !== undefined && format !== "json") {
    rememberText(path, text);
    declareFor(text);
    if (text.startsWith("#!")) record.text = `//${text.slice(2)}`;
    if (typed) Object.assign(record, host.native("typescript.strip", record.text, path));
  }
  return Object.assign(record, FORMATS[format](record, answer));
}

function retire(record) {
  const pending = new Set([record]);
  for (const each of pending) {
    if (each.retired) continue;
    each.retired = true;
    const instances = records.get(each.path);
    if (instances?.get(each.suffix) === each) instances.delete(each.suffix);
    if (instances?.size === 0) records.delete(each.path);
    for (const link of each.reachedBy) for (const user of cut(link)) pending.add(user);
    for (const link of each.uses) link.users.delete(each);
    each.uses.clear();
    each.units?.forEach(abandon);
  }
}

// Returns the records that relied on the link.
function cut(link) {
  if (links.get(link.id) === link) links.delete(link.id);
  link.record.reachedBy.delete(link);
  return [...link.users];
}

// These links, and all that lie behind them, as far as `follow` allows.
function reachable(start, follow = () => true) {
  const all = new Set([...start].filter(follow));
  for (const link of all) for (const next of link.record.uses) if (follow(next)) all.add(next);
  return [...all];
}

function check(start) {
  const due = reachable(start, (link) => link.checked !== round);
  for (let first = 0; first < due.length; first += LINKS_PER_CALL) {
    const batch = due.slice(first, first + LINKS_PER_CALL);
    const requests = batch.map((link) => [...link.request, link.record.stamp]);
    for (const index of readAhead.call("changed", requests)) cut(batch[index]).forEach(retire);
    for (const link of batch) link.checked = round;
  }
}

const evicted = (record) => record.module !== undefined && !(record.path in cache);
const isUsable = (record) => !record.failed && !evicted(record);

// The instance is freed only at the next request or microtask, as code may put the entry back.
function onCacheDeletion(path) {
  for (const record of records.get(path)?.values() ?? []) deleted.add(record);
  queueMicrotask(() => {
    freeDeleted();
    unloadUnwanted();
  });
}

// A record that other modules use is not retired. That would make them load again, and in Node they do not.
function freeDeleted() {
  for (const record of deleted) {
    if (record.module?.loaded === false) continue; // it deleted itself, and is still running
    deleted.delete(record);
    if (!evicted(record)) continue;
    if (!record.units?.size) record.dropInstance();
    if ([...record.reachedBy].every((link) => link.users.size === 0)) retire(record);
  }
}

const requestFor = (directory, specifier, kind) => [directory, specifier, `${kind}+ts`];

function ask(question, importer) {
  try {
    const answer = question();
    if (answer.format === "builtin" && !builtinName(answer.path)) throw lackingBuiltin(answer.path);
    return answer;
  } catch (error) {
    if (!importer?.path || !/MODULE_NOT_FOUND|UNKNOWN_BUILTIN/.test(error.code)) throw error;
    const message = error.message.replace(/'(?=$|[.:]? )/, () => `' (needed by ${importer.path})`);
    throw require("errors").nodeError(Error, error.code, message);
  }
}

const resolve = (request, importer) => ask(() => readAhead.call("resolve", request), importer);

function currentRecord({ path, suffix = "", stamp }) {
  const instances = records.get(path);
  if (instances && instances.values().next().value.stamp !== stamp) instances.forEach(retire);
  const record = instances?.get(suffix);
  if (!record) return undefined;
  if (isUsable(record)) check(record.uses);
  else retire(record);
  return record.retired ? undefined : record;
}

function addRecord(answer, text) {
  const record = createRecord(answer, text);
  records.set(record.path, (records.get(record.path) ?? new Map()).set(record.suffix, record));
  return record;
}

function fetchRecord(id, request, importer) {
  // A package is often asked for from many directories: its source should cross once.
  const isPackage = () => !PATH.test(request[1]) && !request[1].startsWith("ws:");
  const found = readAhead.answerTo(id) ?? (isPackage() ? resolve(request, importer) : undefined);
  const known = found && currentRecord(found);
  if (known) return known;
  const text = found && readAhead.textOf(found.stamp);
  if (text !== undefined) return addRecord(found, text);
  const near = found?.path ?? id.slice(id.lastIndexOf("\0") + 1);
  const answer = ask(() => readAhead.load(request, near, linkId), importer);
  return currentRecord(answer) ?? addRecord(answer, answer.text);
}

// Equal for requests that must have the same answer.
function linkId([directory, specifier, kind]) {
  let base = directory;
  let rest = specifier.startsWith("./") ? specifier.slice(2) : specifier;
  for (; rest.startsWith("../"); rest = rest.slice(3)) base = base.slice(0, Math.max(0, base.lastIndexOf("/")));
  // An unusual spelling, such as ".//a", gets a link of its own. That costs a call, and is still right.
  const isUsual = rest !== specifier && !rest.startsWith("/") && !base.endsWith("/");
  return isUsual ? `${kind}\0${base}/${rest}` : `${kind}\0${directory}\0${specifier}`;
}

function follow(request, importer) {
  const id = linkId(request);
  const known = links.get(id);
  if (known && !isUsable(known.record)) retire(known.record);
  else if (known && known.checked !== round) check([known]);
  if (links.has(id)) return known;
  const link = { id, request, record: fetchRecord(id, request, importer), users: new Set(), checked: round };
  link.record.reachedBy.add(link);
  links.set(id, link);
  unloadUnwanted(); // before the new instance runs, and needs the memory
  return link;
}

// Until the guest waits or makes a call, it cannot tell that a file has changed: require() in a loop is free.
function followLatest(request, importer) {
  if (quietAt === undefined) queueMicrotask(() => (quietAt = undefined));
  if (quietAt !== host.callsMade()) round++;
  settle();
  const link = follow(request, importer);
  quietAt = host.callsMade();
  return link;
}

// The record that `specifier` means to `importer`. A record that asks comes to depend on the answer.
function find(importer, specifier, kind) {
  const request = requestFor(importer.directory, specifier, kind);
  if (deleted.size > 0) freeDeleted();
  if (!importer.uses) return followLatest(request, importer).record;
  const known = kind === "require" && importer.found.get(specifier);
  if (known && isUsable(known)) return known;
  const link = follow(request, importer);
  if (!importer.retired) {
    link.users.add(importer);
    importer.uses.add(link);
  }
  // The engine itself keeps what was imported.
  if (kind === "require") importer.found.set(specifier, link.record);
  return link.record;
}

// The path alone; nothing is loaded.
const locate = (directory, specifier, kind) => resolve(requestFor(directory, specifier, kind)).path;

const recordAt = (path) => records.get(path)?.get("");

// The next request runs the file again, as if it had been edited. `fileName` is as in a stack's frame.
const forgetFile = (fileName) => records.get(pathOf(fileName))?.forEach(retire);

module.exports = { createRecord, directoryOf, find, forgetFile, locate, onCacheDeletion, reachable, recordAt, retire };
