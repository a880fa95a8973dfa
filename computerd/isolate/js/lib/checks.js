// Argument checks with Node's error codes. Each returns the value that it checked. buffer/checks.js has those of bytes.

const { invalidArgType, outOfRange } = require("errors");

function checkInteger(value, name, min, max) {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  if (typeof value !== "number") throw invalidArgType(name, "number", value);
  throw outOfRange(name, Number.isInteger(value) ? `>= ${min} && <= ${max}` : "an integer", value);
}

function checkSignal(value, name) {
  if (typeof value === "object" && value !== null && "aborted" in value) return value;
  throw invalidArgType(name, "AbortSignal", value);
}

const checkSignalOption = (signal) => (signal === undefined ? signal : checkSignal(signal, "options.signal"));

module.exports = { checkInteger, checkSignal, checkSignalOption };
