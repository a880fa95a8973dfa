// node:perf_hooks: the clock, marks and measures.

const { expectType, unsupportedMembers } = require("errors");
const { missingArguments, printFields } = require("web-class");

const FIELDS = ["name", "entryType", "startTime", "duration", "detail"];

class PerformanceEntry {
  constructor(name, entryType, startTime, duration, detail) {
    detail = detail === undefined ? null : require("structured-clone").structuredClone(detail);
    Object.freeze(Object.assign(this, { name: `${name}`, entryType, startTime, duration, detail }));
  }

  toJSON() {
    return { ...this };
  }
}

class PerformanceMark extends PerformanceEntry {
  constructor(name, options) {
    const startTime = options?.startTime ?? host.performance.now();
    expectType("startTime", "number", startTime);
    super(name, "mark", startTime, 0, options?.detail);
  }
}

class PerformanceMeasure extends PerformanceEntry {}

for (const Class of [PerformanceMark, PerformanceMeasure]) printFields(Class, FIELDS);

let entries = [];
const markTimes = new Map();

function timeOf(mark) {
  if (mark === undefined || typeof mark === "number") return mark;
  if (markTimes.has(`${mark}`)) return markTimes.get(`${mark}`);
  throw new DOMException(`The "${mark}" performance mark has not been set`, "SyntaxError");
}

const matching = (type, name) => (entry) =>
  (type === undefined || entry.entryType === type) && (name === undefined || entry.name === `${name}`);

const find = (type, name) => entries.filter(matching(type, name)).sort((a, b) => a.startTime - b.startTime);

function clear(type, name) {
  const isCleared = matching(type, name);
  entries = entries.filter((entry) => !isCleared(entry));
}

const performance = {
  now: () => host.performance.now(),
  get timeOrigin() {
    return host.performance.timeOrigin;
  },
  mark(name, options) {
    if (arguments.length === 0) throw missingArguments("name");
    const mark = new PerformanceMark(name, options);
    markTimes.set(mark.name, mark.startTime);
    entries.push(mark);
    return mark;
  },
  measure(name, startOrOptions, endMark) {
    expectType("name", "string", name);
    const hasOptions = typeof startOrOptions === "object" && startOrOptions !== null;
    const {
      start,
      end = endMark,
      duration,
      detail,
    } = hasOptions ? startOrOptions : { start: startOrOptions };
    let [from, to] = [timeOf(start), timeOf(end)];
    to ??= from !== undefined && duration !== undefined ? from + duration : host.performance.now();
    from ??= duration === undefined ? 0 : to - duration;
    entries.push(new PerformanceMeasure(name, "measure", from, to - from, detail));
    return entries.at(-1);
  },
  getEntries: () => find(),
  getEntriesByName: (name, type) => find(type, `${name}`),
  getEntriesByType: (type) => find(`${type}`),
  clearMarks(name) {
    clear("mark", name);
    if (name === undefined) markTimes.clear();
    else markTimes.delete(`${name}`);
  },
  clearMeasures: (name) => clear("measure", name),
  toJSON: () => ({ timeOrigin: performance.timeOrigin }),
};
unsupportedMembers(performance, "performance", ["eventLoopUtilization", "markResourceTiming", "timerify"]);

module.exports = { performance, PerformanceEntry, PerformanceMark, PerformanceMeasure, constants: {} };
unsupportedMembers(
  module.exports,
  "perf_hooks",
  [
    "createHistogram",
    "monitorEventLoopDelay",
    "Performance",
    "PerformanceObserver",
    "PerformanceObserverEntryList",
    "PerformanceResourceTiming",
  ],
  "use performance.now, mark and measure",
);
