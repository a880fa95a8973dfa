// node:assert

const { AssertionError, diff, show } = require("assert/error");
const { expectType, invalidArgType, invalidArgValue, nodeError, unsupportedMembers } = require("errors");
const { isDeepEqual, isDeepStrictEqual } = require("util/deep-equal");

const NOTHING_THROWN = Symbol("nothing was thrown");

const isRegExp = (value) => value instanceof RegExp;
const brief = (value) => require("inspect").inspect(value);

// `message` is the caller's, and may be an error to throw; `fallback` is ours.
function raise(fields, message, fallback) {
  if (message instanceof Error) throw message;
  const error = new AssertionError({ ...fields, message: message ?? fallback });
  error.generatedMessage = message === undefined || message === null;
  throw error;
}

function ok(...args) {
  const [actual, message] = args;
  if (actual) return;
  const fallback =
    args.length === 0
      ? "No value argument passed to `assert.ok()`"
      : `The expression evaluated to a falsy value: ${brief(actual)}`;
  raise({ actual, expected: true, operator: "==" }, message, fallback);
}

function comparing(operator, holds) {
  return (...args) => {
    if (args.length < 2) throw require("web-class").missingArguments("actual", "expected");
    const [actual, expected, message] = args;
    if (!holds(actual, expected)) raise({ actual, expected, operator }, message);
  };
}

const looselyEqual = (a, b) => a == b || (a !== a && b !== b);
const not = (holds) => (a, b) => !holds(a, b);

function matching(operator, shouldMatch) {
  return (actual, expected, message) => {
    if (!isRegExp(expected)) throw invalidArgType("regexp", "RegExp", expected);
    const fields = { actual, expected, operator };
    if (typeof actual !== "string")
      raise(fields, message, invalidArgType("string", "string", actual).message);
    if (expected.test(actual) === shouldMatch) return;
    const verb = shouldMatch ? "did not match" : "was expected to not match";
    raise(
      fields,
      message,
      `The input ${verb} the regular expression ${expected}. Input:\n\n${brief(actual)}\n`,
    );
  };
}

function propertyMismatch(error, expected) {
  const keys = Object.keys(expected);
  if (expected instanceof Error) keys.push("name", "message");
  if (keys.length === 0) throw invalidArgValue("error", expected, "may not be an empty object");
  if (Object(error) !== error) return `Expected an error object. Received ${brief(error)}`;
  const matches = (key) =>
    (typeof error[key] === "string" && isRegExp(expected[key]) && expected[key].test(error[key])) ||
    (key in error && isDeepStrictEqual(error[key], expected[key]));
  const wrong = keys.filter((key) => !matches(key));
  if (wrong.length === 0) return undefined;
  const pick = (source) =>
    Object.fromEntries(wrong.filter((key) => key in source).map((k) => [k, source[k]]));
  const lines = diff(show(pick(error)), show(pick(expected)));
  return `The error's properties are not as expected:\n+ actual - expected\n\n${lines}`;
}

// Why `error` is not what a class, pattern, predicate or object describes; undefined if it is.
function mismatch(error, expected) {
  if (isRegExp(expected)) {
    if (expected.test(String(error))) return undefined;
    return `The input did not match the regular expression ${expected}. Input:\n\n${brief(String(error))}\n`;
  }
  if (typeof expected !== "function") return propertyMismatch(error, expected);
  if (expected.prototype !== undefined && error instanceof expected) return undefined;
  if (expected === Error || Object.prototype.isPrototypeOf.call(Error, expected)) {
    const received = error instanceof Error ? error.name : brief(error);
    const detail = error instanceof Error && error.message ? `\n\nError message:\n\n${error.message}` : "";
    return `The error is expected to be an instance of "${expected.name}". Received "${received}"${detail}`;
  }
  const verdict = expected.call({}, error);
  if (verdict === true) return undefined;
  const name = expected.name ? `"${expected.name}" ` : "";
  const lead = `The ${name}validation function is expected to return "true".`;
  return `${lead} Received ${brief(verdict)}${error instanceof Error ? `\n\nCaught error:\n\n${error}` : ""}`;
}

function expectFailure(operator, noun, actual, expected, message) {
  if (typeof expected === "string") {
    if (message !== undefined)
      throw invalidArgType("error", ["Object", "Error", "Function", "RegExp"], expected);
    if (actual === expected || actual?.message === expected) {
      const text = `A string here is the assertion's message, yet it equals the error's: "${expected}"`;
      throw nodeError(TypeError, "ERR_AMBIGUOUS_ARGUMENT", text);
    }
    [expected, message] = [undefined, expected];
  } else if (expected !== undefined && expected !== null && Object(expected) !== expected) {
    throw invalidArgType("error", ["Object", "Error", "Function", "RegExp"], expected);
  }
  if (actual === NOTHING_THROWN) {
    const text = `Missing expected ${noun}${expected?.name ? ` (${expected.name})` : ""}`;
    raise({ actual: undefined, expected, operator }, message ? `${text}: ${message}` : `${text}.`);
  }
  const reason = expected ? mismatch(actual, expected) : undefined;
  if (reason !== undefined) raise({ actual, expected, operator }, message, reason);
}

function expectSuccess(operator, noun, actual, expected, message) {
  if (actual === NOTHING_THROWN) return;
  if (typeof expected === "string") [expected, message] = [undefined, expected];
  if (expected && mismatch(actual, expected) !== undefined) throw actual;
  const text = `Got unwanted ${noun}${message ? `: ${message}` : "."}\nActual message: "${actual?.message}"`;
  raise({ actual, expected, operator }, text);
}

function thrownBy(fn) {
  expectType("fn", "function", fn);
  try {
    fn();
    return NOTHING_THROWN;
  } catch (error) {
    return error;
  }
}

// The reason comes back in an array, as it may itself be a promise.
async function rejectionOf(subject) {
  const promise = typeof subject === "function" ? subject() : subject;
  if (typeof promise?.then !== "function") {
    if (promise === subject) throw invalidArgType("promiseFn", ["Function", "Promise"], subject);
    const text = `Expected the "promiseFn" function to return a promise. Received ${brief(promise)}`;
    throw nodeError(TypeError, "ERR_INVALID_RETURN_VALUE", text);
  }
  try {
    await promise;
    return [NOTHING_THROWN];
  } catch (error) {
    return [error];
  }
}

const members = {
  AssertionError,
  ok,
  equal: comparing("==", looselyEqual),
  notEqual: comparing("!=", not(looselyEqual)),
  strictEqual: comparing("strictEqual", Object.is),
  notStrictEqual: comparing("notStrictEqual", not(Object.is)),
  deepEqual: comparing("deepEqual", isDeepEqual),
  notDeepEqual: comparing("notDeepEqual", not(isDeepEqual)),
  deepStrictEqual: comparing("deepStrictEqual", isDeepStrictEqual),
  notDeepStrictEqual: comparing("notDeepStrictEqual", not(isDeepStrictEqual)),
  match: matching("match", true),
  doesNotMatch: matching("doesNotMatch", false),
  throws: (fn, ...rest) => expectFailure("throws", "exception", thrownBy(fn), ...rest),
  doesNotThrow: (fn, ...rest) => expectSuccess("doesNotThrow", "exception", thrownBy(fn), ...rest),
  rejects: async (fn, ...rest) => expectFailure("rejects", "rejection", ...(await rejectionOf(fn)), ...rest),
  async doesNotReject(fn, ...rest) {
    expectSuccess("doesNotReject", "rejection", ...(await rejectionOf(fn)), ...rest);
  },
  fail: (message) => raise({ operator: "fail" }, message, "Failed"),
  ifError(actual) {
    if (actual === null || actual === undefined) return;
    const detail = typeof actual.message === "string" ? actual.message || actual.name : brief(actual);
    raise({ actual, expected: null, operator: "ifError" }, `ifError got unwanted exception: ${detail}`);
  },
};
unsupportedMembers(members, "assert", ["CallTracker"], "use mock.fn of node:test");

function strict(...args) {
  ok(...args);
}

Object.assign(strict, members, {
  equal: members.strictEqual,
  notEqual: members.notStrictEqual,
  deepEqual: members.deepStrictEqual,
  notDeepEqual: members.notDeepStrictEqual,
  strict,
});
module.exports = Object.assign(ok, members, { strict });
