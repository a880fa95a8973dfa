// AssertionError, and the messages it writes when the caller gives none.

const { expectType } = require("errors");

const MAX_SHOWN_LENGTH = 2000;
const MAX_INLINE_LENGTH = 12;
const MAX_DIFF_LINES = 50;
const MAX_LINE_LENGTH = 500;
const MAX_ALIGNED_LINES = 300;
const CONTEXT_LINES = 5;

const clip = (text, length) => require("inspect/text").clip(text, length);

function show(value) {
  const options = { compact: false, sorted: true, depth: null, maxArrayLength: null, getters: true };
  return require("inspect").inspectWithin(value, options);
}

// Marks each line as in both ("  "), only in `actual` ("+ ") or only in `expected` ("- ").
function alignLines(actual, expected) {
  const common = Array.from({ length: actual.length + 1 }, () => new Uint16Array(expected.length + 1));
  for (let i = actual.length - 1; i >= 0; i--) {
    for (let j = expected.length - 1; j >= 0; j--) {
      const without = Math.max(common[i + 1][j], common[i][j + 1]);
      common[i][j] = actual[i] === expected[j] ? common[i + 1][j + 1] + 1 : without;
    }
  }
  const lines = [];
  for (let i = 0, j = 0; i < actual.length || j < expected.length;) {
    if (actual[i] === expected[j]) {
      lines.push(`  ${actual[i++]}`);
      j++;
    } else if (j === expected.length || (i < actual.length && common[i + 1][j] >= common[i][j + 1])) {
      lines.push(`+ ${actual[i++]}`);
    } else {
      lines.push(`- ${expected[j++]}`);
    }
  }
  return lines;
}

// The changed lines with a little context, starting at the first difference.
function diff(actualText, expectedText) {
  const [actual, expected] = [actualText.split("\n"), expectedText.split("\n")];
  const firstChange = actual.findIndex((line, i) => line !== expected[i]);
  const start = Math.max((firstChange < 0 ? actual.length : firstChange) - CONTEXT_LINES - 1, 0);
  const end = start + MAX_ALIGNED_LINES;
  const isCut = Math.max(actual.length, expected.length) > end;
  const aligned = alignLines(actual.slice(start, end), expected.slice(start, end));
  // Near the cut, lines may only seem changed because their partners lie beyond it.
  const lines = isCut ? aligned.slice(0, MAX_ALIGNED_LINES / 2) : aligned;
  const isNearChange = (i) =>
    lines.slice(Math.max(i - CONTEXT_LINES, 0), i + CONTEXT_LINES + 1).some((line) => line[0] !== " ");
  const kept = lines.map((line, i) => (isNearChange(i) ? clip(line, MAX_LINE_LENGTH) : "..."));
  const shown = [...(start > 0 ? ["..."] : []), ...kept, ...(isCut ? ["..."] : [])];
  const folded = shown.filter((line, i) => line !== "..." || shown[i - 1] !== "...");
  return (folded.length > MAX_DIFF_LINES ? [...folded.slice(0, MAX_DIFF_LINES), "..."] : folded).join("\n");
}

// The caller's own message, if there is one, takes the place of the first line.
function unequalMessage(actual, expected, operator, message) {
  const [left, right] = [show(actual), show(expected)];
  const { isObject } = require("inspect/reflect");
  const byReference = operator === "strictEqual" && isObject(actual) && isObject(expected);
  const usualLead = byReference
    ? 'Expected "actual" to be reference-equal to "expected":'
    : `Expected values to be strictly ${operator === "strictEqual" ? "equal" : "deep-equal"}:`;
  const lead = message ?? usualLead;
  if (left === right) {
    const reason = byReference
      ? "Values have same structure but are not reference-equal:"
      : "Values differ, though not in what is shown of them:";
    return `${message ?? reason}\n\n${clip(left, MAX_SHOWN_LENGTH)}\n`;
  }
  const arePrimitives = !isObject(actual) && !isObject(expected);
  if (arePrimitives && left.length + right.length <= MAX_INLINE_LENGTH)
    return `${lead}\n\n${left} !== ${right}\n`;
  return `${lead}\n+ actual - expected\n\n${diff(left, right)}`;
}

function describe(actual, expected, operator, message) {
  if (operator === "strictEqual" || operator === "deepStrictEqual") {
    return unequalMessage(actual, expected, operator, message);
  }
  if (message !== undefined && message !== null) return message;
  const [left, right] = [actual, expected].map((value) => clip(show(value), MAX_SHOWN_LENGTH));
  switch (operator) {
    case "deepEqual":
      return `Expected values to be loosely deep-equal:\n\n${left}\n\nshould loosely deep-equal\n\n${right}`;
    case "notDeepEqual":
      return `Expected "actual" not to be loosely deep-equal to:\n\n${right}`;
    case "notDeepStrictEqual":
      return `Expected "actual" not to be strictly deep-equal to:\n\n${right}\n`;
    case "notStrictEqual":
      return `Expected "actual" to be strictly unequal to:${right.length > 5 ? "\n\n" : " "}${right}`;
    default:
      return `${left} ${operator} ${right}`;
  }
}

class AssertionError extends Error {
  constructor(options) {
    expectType("options", "object", options);
    const { message, actual, expected, operator } = options;
    super(describe(actual, expected, operator, message));
    Object.assign(this, { generatedMessage: !message, code: "ERR_ASSERTION", actual, expected, operator });
  }

  toString() {
    return `${this.name} [${this.code}]: ${this.message}`;
  }
}
Object.defineProperty(AssertionError.prototype, "name", {
  value: "AssertionError",
  writable: true,
  configurable: true,
});

module.exports = { AssertionError, diff, show };
