// node:test. Tests run one at a time, in the order they were declared. The cell waits for them, awaited or not,
// and fails if one of them does.

const { callingFile } = require("core/stacks");
const { unsupportedMembers } = require("errors");
const { MockTracker } = require("test/mock");
const { Report } = require("test/report");
const { HOOKS, Test, declaring } = require("test/tree");

// The tests of one cell, with their own hooks and summary.
let run;

function startRun() {
  const report = new Report();
  const root = Test.root(report);
  host.finishWork = () => root.finish();
  host.onUncaught = (error, prefix) => {
    if (prefix.startsWith("Unhandled")) report.addUnhandledRejection();
    else root.interrupt(error);
  };
  host.endWork = endRun;
  return { root, report, files: new Set() };
}

// A timer may declare tests between two cells. Those are only logged: no cell is to blame for them.
function endRun(isTick) {
  const { report, files } = run;
  run = host.finishWork = host.onUncaught = host.endWork = undefined;
  for (const file of files) require("loader/registry").forgetFile(file); // so that importing it tests again
  const failure = report.summarize();
  if (failure !== undefined && !isTick) throw failure;
}

function currentRoot() {
  run ??= startRun();
  const file = callingFile();
  if (file !== undefined) run.files.add(file);
  return run.root;
}

const parent = () => declaring() ?? currentRoot();

function declarer(kind) {
  const declare = (...args) => parent().add(kind, args);
  for (const option of ["skip", "todo", "only"]) {
    declare[option] = (...args) => parent().add(kind, args, { [option]: true });
  }
  return Object.defineProperty(declare, "name", { value: kind });
}

const test = declarer("test");
const suite = declarer("suite");
for (const name of HOOKS) test[name] = (hook) => parent().addHook(name, hook);

module.exports = Object.assign(test, { test, it: test, suite, describe: suite, mock: new MockTracker() });
unsupportedMembers(test, "test", ["run"], "import the test files, which runs their tests");
