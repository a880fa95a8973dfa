// node:test. Tests run one at a time, in the order they were declared. The cell waits for them, awaited or not.

const { unsupportedMembers } = require("errors");
const { MockTracker } = require("test/mock");
const { Report } = require("test/report");
const { HOOKS, Test, declaring } = require("test/tree");

let root;

// Unhandled rejections come to light only after the summary, which must then not be the last word.
function watchForRejections() {
  const stop = () => void (host.finishWork = host.onUncaught = undefined);
  host.finishWork = stop;
  host.onUncaught = (_, prefix) => {
    if (!prefix.startsWith("Unhandled")) return;
    host.log("error", "FAILED. A promise was rejected that no test awaited. Is an await missing?");
    stop();
  };
}

// Each cell's tests are a run of their own, with its own hooks and summary.
function currentRoot() {
  if (root) return root;
  const report = new Report();
  root = Test.root(report);
  host.onUncaught = (error) => root.interrupt(error);
  host.finishWork = async () => {
    await root.finish();
    root = undefined;
    report.summarize();
    watchForRejections();
  };
  return root;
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
