// Logs a line for each test as it ends, and a summary. Failures are logged as errors.

// A full log drops what comes last, so a long run is cut short to leave room for its summary.
const MAX_NAMED_FAILURES = 20;
const MAX_LISTED_TESTS = 500;
const UNHANDLED = "A promise was rejected that nothing awaited. Is an await missing?";
const UNFINISHED = "A test was declared too late to finish. Await the code that declares it.";
const MARKS = { passed: "✔", failed: "✖", skipped: "-", todo: "-" };

const indented = (text, depth) => text.replace(/^/gm, "  ".repeat(Math.max(depth, 0)));

function explain(error) {
  if (typeof error === "string") return error;
  const isAssertion = Error.isError(error) && error.code === "ERR_ASSERTION"; // its message has the values
  return isAssertion ? `${error.stack}` : require("inspect").inspect(error);
}

function outcomeOf(test) {
  if (test.todo) return "todo";
  if (test.hasFailed) return "failed";
  return test.skip ? "skipped" : "passed";
}

class TestFailure extends Error {
  name = "TestFailure";
  code = "ERR_TEST_FAILURE";
}

class Report {
  #counts = { passed: 0, failed: 0, skipped: 0, todo: 0 };
  #failures = [];
  #headed = new WeakSet();
  #listed = 0;
  #hasUnhandledRejection = false;
  unfinished = 0; // how many tests and suites have been declared, and have not ended

  addUnhandledRejection() {
    this.#hasUnhandledRejection = true;
  }

  #head(test) {
    if (!test?.parent || this.#headed.has(test)) return;
    this.#head(test.parent);
    this.#headed.add(test);
    host.log("log", indented(`▶ ${test.name}`, test.depth));
  }

  add(test) {
    const outcome = outcomeOf(test);
    const hasOwnFailure = outcome === "failed" && test.errors.length > 0;
    if (test.kind === "test" || hasOwnFailure) this.#counts[outcome]++;
    if (hasOwnFailure) this.#failures.push(test.fullName);
    if (test.kind === "suite" && this.#headed.has(test) && !hasOwnFailure) return;
    if (hasOwnFailure ? this.#failures.length > MAX_NAMED_FAILURES : ++this.#listed > MAX_LISTED_TESTS)
      return;
    this.#head(test.parent);
    const reason = [test.todo, test.skip].find((each) => typeof each === "string");
    const remark = MARKS[outcome] === "-" ? ` (${outcome}${reason ? `: ${reason}` : ""})` : "";
    const details = [...test.errors.map(explain), ...test.notes].map((text) => indented(text, 1));
    const lines = [`${MARKS[outcome]} ${test.name}${remark}`, ...details].join("\n");
    host.log(outcome === "failed" ? "error" : "log", indented(lines, test.depth));
  }

  // Logs the summary. Returns an error for the cell unless all went well.
  summarize() {
    const counts = Object.entries(this.#counts);
    const total = counts.reduce((sum, [, count]) => sum + count, 0);
    const told = counts.filter(([name, count]) => count > 0 || MARKS[name] !== "-");
    const tally = told.map(([name, count]) => `${count} ${name}`).join(", ");
    const summary = `${total} test${total === 1 ? "" : "s"}: ${tally}`;
    const problems = this.#failures.slice(0, MAX_NAMED_FAILURES).map((name) => `✖ ${name}`);
    if (this.#failures.length > problems.length) problems.push(`and ${this.#failures.length - problems.length} more`);
    if (this.#hasUnhandledRejection) problems.push(`✖ ${UNHANDLED}`);
    if (this.unfinished > 0) problems.push(`✖ ${UNFINISHED}`);
    if (problems.length === 0) return void host.log("log", summary);
    const message = [summary, ...problems].join("\n  ");
    host.log("error", `FAILED. ${message}`);
    return new TestFailure(message);
  }
}

module.exports = { Report };
