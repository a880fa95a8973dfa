// The global console. Each call makes one log entry.

const { formatList } = require("format");

const GROUP_INDENT = "  ";
const MAX_INDENT_LENGTH = 200;
const MAX_ENTRY_LENGTH = 1_000_000;

function formatDuration(ms) {
  if (ms < 1000) return `${Number(ms.toFixed(3))}ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(3)}s`;
  const minutes = Math.floor(ms / 60_000);
  const seconds = ((ms % 60_000) / 1000).toFixed(3).padStart(6, "0");
  if (minutes < 60) return `${minutes}:${seconds} (m:ss.mmm)`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${seconds} (h:mm:ss.mmm)`;
}

function indent(text, groupDepth) {
  const { clip } = require("inspect/text");
  const margin = GROUP_INDENT.repeat(Math.min(groupDepth, MAX_INDENT_LENGTH / GROUP_INDENT.length));
  const lines = host.sliceOf(text, 0, MAX_ENTRY_LENGTH).split("\n", Math.ceil(MAX_ENTRY_LENGTH / margin.length));
  const kept = lines.reduce((length, line) => length + line.length + 1, -1);
  return margin + lines.join(`\n${margin}`) + clip(text, kept).slice(kept);
}

// The methods are closures, so they work when detached: `rows.forEach(console.log)`.
function createMethods(sink, inspectOptions) {
  const counts = new Map();
  const startTimes = new Map();
  let groupDepth = 0;

  const write = (level, text) => void sink(level, groupDepth === 0 ? text : indent(text, groupDepth));
  const print = (level, values) => write(level, formatList(values, inspectOptions, MAX_ENTRY_LENGTH));

  function printElapsed(method, label, values) {
    if (!startTimes.has(label))
      return write("warn", `Warning: No such label '${label}' for console.${method}()`);
    print("log", [
      "%s: %s",
      label,
      formatDuration(host.performance.now() - startTimes.get(label)),
      ...values,
    ]);
  }

  function group(...values) {
    if (values.length > 0) print("log", values);
    groupDepth++;
  }

  return {
    log: (...values) => print("log", values),
    info: (...values) => print("info", values),
    warn: (...values) => print("warn", values),
    error: (...values) => print("error", values),
    debug: (...values) => print("debug", values),
    dirxml: (...values) => print("log", values),
    dir(value, options) {
      const { inspectWithin } = require("inspect");
      write("log", inspectWithin(value, { customInspect: false, ...inspectOptions, ...options }));
    },
    table(data, columns) {
      const table = require("console/table").renderTable(data, columns);
      print("log", [table ?? data]);
    },
    trace(...values) {
      const frames = String(new Error().stack).split("\n").slice(1).filter(Boolean);
      const message = formatList(values, inspectOptions, MAX_ENTRY_LENGTH);
      write("error", [message === "" ? "Trace" : `Trace: ${message}`, ...frames].join("\n"));
    },
    assert(condition, ...values) {
      if (condition) return;
      if (typeof values[0] === "string") values[0] = `Assertion failed: ${values[0]}`;
      else values.unshift("Assertion failed");
      print("warn", values);
    },
    count(label = "default") {
      const count = (counts.get(`${label}`) ?? 0) + 1;
      counts.set(`${label}`, count);
      write("log", `${label}: ${count}`);
    },
    countReset(label = "default") {
      if (!counts.delete(`${label}`)) write("warn", `Warning: Count for '${label}' does not exist`);
    },
    group,
    groupCollapsed: group,
    groupEnd() {
      groupDepth = Math.max(groupDepth - 1, 0);
    },
    time(label = "default") {
      if (!startTimes.has(`${label}`)) startTimes.set(`${label}`, host.performance.now());
      else write("warn", `Warning: Label '${label}' already exists for console.time()`);
    },
    timeLog: (label = "default", ...values) => printElapsed("timeLog", `${label}`, values),
    timeEnd(label = "default") {
      printElapsed("timeEnd", `${label}`, []);
      startTimes.delete(`${label}`);
    },
    // These act only on a terminal or under a debugger, in Node too.
    clear() {},
    profile() {},
    profileEnd() {},
    timeStamp() {},
    context: () => module.exports,
    createTask: () => ({ run: (task) => task() }),
  };
}

// A console that writes lines to anything with a write method.
class Console {
  constructor(first, second) {
    const options = typeof first?.write === "function" ? { stdout: first, stderr: second } : { ...first };
    const { stdout, stderr = stdout, inspectOptions } = options;
    for (const [name, stream] of Object.entries({ stdout, stderr })) {
      if (typeof stream?.write !== "function") {
        throw require("errors").invalidArgType(name, "an object with a write method", stream);
      }
    }
    const sink = (level, text) =>
      (level === "warn" || level === "error" ? stderr : stdout).write(`${text}\n`);
    Object.assign(this, createMethods(sink, inspectOptions));
  }
}

module.exports = { ...createMethods((level, text) => host.log(level, text)), Console };
Object.defineProperty(module.exports, Symbol.toStringTag, { value: "console", configurable: true });
