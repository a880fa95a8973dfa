// JSON.stringify that gives up early: shared references and holes make small values into endless text.

const { nodeError } = require("errors");

// Charged for each value, so that the limit bounds time as well as size.
const VALUE_COST = 8;

let active = null; // { room, maxSize } of the text that is being made

// For what is about to list its members, before the first of them can be charged.
function expectValues(count) {
  if (active === null || count * VALUE_COST <= active.room) return;
  const message = `The value's JSON is larger than about ${active.maxSize} bytes`;
  throw nodeError(RangeError, "ERR_JSON_TOO_LARGE", message);
}

function countMembers(value) {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return 0;
  return value instanceof String ? value.length / VALUE_COST : host.mostKeys(value);
}

function charge(key, member) {
  active.room -=
    VALUE_COST + (Array.isArray(this) ? 0 : key.length) + (typeof member === "string" ? member.length : 0);
  expectValues(countMembers(member));
  return member;
}

function stringify(value, maxSize) {
  const outer = active;
  active = { room: maxSize, maxSize };
  try {
    return JSON.stringify(value, charge);
  } finally {
    active = outer;
  }
}

module.exports = { expectValues, stringify };
