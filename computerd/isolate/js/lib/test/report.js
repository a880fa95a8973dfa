// Logs a line for each test as it ends, and a summary. Failures are logged as errors.

// A full log drops what comes last, so a long run is cut short to leave room for its summary.
const MAX_NAMED_FAILURES = 20;
const MAX_LISTED_TESTS = 500;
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

class Report {
  #counts = { passed: 0, failed: 0, skipped: 0, todo: 0 };
  #failures = [];
  #headed = new WeakSet();
  #listed = 0;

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

  summarize() {
    const counts = Object.entries(this.#counts);
    const total = counts.reduce((sum, [, count]) => sum + count, 0);
    const told = counts.filter(([name, count]) => count > 0 || MARKS[name] !== "-");
    const summary = `${total} test${total === 1 ? "" : "s"}: ${told.map(([name, count]) => `${count} ${name}`).join(", ")}`;
    if (this.#failures.length === 0) return host.log("log", summary);
    const named = this.#failures.slice(0, MAX_NAMED_FAILURES).map((name) => `  ✖ ${name}`);
    if (this.#failures.length > named.length)
      named.push(`  and ${this.#failures.length - named.length} more`);
    return host.log("error", [`FAILED. ${summary}`, ...named].join("\n"));
  }
}

module.exports = { Report };
