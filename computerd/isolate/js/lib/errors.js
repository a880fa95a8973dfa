// Errors shaped like Node's, shared by every library. Each function returns the error; the caller throws it.

const MAX_QUOTED_LENGTH = 25;

// What to use instead, where several modules lack the same thing.
const ADVICE = {
  processes: "code has one thread; child_process runs a program, and a host module (ws:NAME) other work",
  servers: "code cannot listen on a port; call the handler itself, or serve from outside",
  sockets: "code has no sockets; use fetch(), which needs an egress grant, or a host module (ws:NAME)",
};

function nodeError(Class, code, message) {
  const error = new Class(message);
  error.code = code;
  return error;
}

function showPrimitive(value) {
  if (typeof value === "string") {
    return `'${value.length > MAX_QUOTED_LENGTH + 3 ? `${host.sliceOf(value, 0, MAX_QUOTED_LENGTH)}...` : value}'`;
  }
  if (typeof value === "bigint") return `${require("big-digits").digitsOf(value)}n`;
  return Object.is(value, -0) ? "-0" : String(value);
}

function show(value) {
  if (typeof value === "string" || Object(value) !== value) return showPrimitive(value);
  return require("inspect").inspect(value, { depth: 0, maxArrayLength: 10, maxStringLength: 40 });
}

function showWithType(value) {
  if (value === null || value === undefined) return String(value);
  if (typeof value === "function") return `function ${value.name}`;
  if (typeof value !== "object") return `type ${typeof value} (${showPrimitive(value)})`;
  const name = require("inspect/reflect").constructorName(value);
  return name ? `an instance of ${name}` : show(value);
}

// "options.depth" is a property; "size" is an argument.
const subject = (name) => `"${name}" ${name.includes(".") ? "property" : "argument"}`;

// `expected` is one type or a list of them, such as "string" or ["string", "Buffer", "URL"].
function invalidArgType(name, expected, actual) {
  const kinds = [expected].flat();
  const last = kinds.pop();
  const list = kinds.length > 0 ? `${kinds.join(", ")} or ${last}` : last;
  const first = kinds[0] ?? last;
  const lead = first.includes(" ") ? "" : /^[A-Z]/.test(first) ? "an instance of " : "of type ";
  const message = `The ${subject(name)} must be ${lead}${list}. Received ${showWithType(actual)}`;
  return nodeError(TypeError, "ERR_INVALID_ARG_TYPE", message);
}

// `reason` completes "The argument 'name' ...".
function invalidArgValue(name, actual, reason = "is invalid") {
  const noun = name.includes(".") ? "property" : "argument";
  const message = `The ${noun} '${name}' ${reason}. Received ${show(actual)}`;
  return nodeError(TypeError, "ERR_INVALID_ARG_VALUE", message);
}

// `range` completes "It must be ...", such as ">= 0 and <= 255" or "an integer".
function outOfRange(name, range, actual) {
  const message = `The value of "${name}" is out of range. It must be ${range}. Received ${show(actual)}`;
  return nodeError(RangeError, "ERR_OUT_OF_RANGE", message);
}

// Throws unless `typeof value` is `type`. Null is not an "object".
function expectType(name, type, value) {
  if (typeof value !== type || value === null) throw invalidArgType(name, type, value);
}

// What Node's APIs reject with once `signal` has aborted.
function abortError(signal) {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { code: "ABORT_ERR", name: "AbortError" });
}

function unsupported(name, advice) {
  const message = `${name} is not supported in computerd`;
  return nodeError(Error, "ERR_NOT_SUPPORTED", advice ? `${message}: ${advice}` : message);
}

// Adds members that throw when called or constructed, so importing or destructuring them still works.
function unsupportedMembers(target, moduleName, names, advice) {
  for (const name of names) {
    const member = function () {
      throw unsupported(`${moduleName}.${name}`, advice);
    };
    target[name] = Object.defineProperty(member, "name", { value: name });
  }
  return target;
}

module.exports = {
  ADVICE,
  nodeError,
  invalidArgType,
  invalidArgValue,
  outOfRange,
  expectType,
  abortError,
  unsupported,
  unsupportedMembers,
};
