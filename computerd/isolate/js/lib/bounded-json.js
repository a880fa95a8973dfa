// JSON.stringify that gives up early: shared references and holes make small values into endless text.

const { nodeError } = require("errors");

// Charged for each value, so that the limit bounds time as well as size.
const VALUE_COST = 8;

function stringify(value, maxSize) {
  let room = maxSize;
  return JSON.stringify(value, function (key, member) {
    room -=
      VALUE_COST + (Array.isArray(this) ? 0 : key.length) + (typeof member === "string" ? member.length : 0);
    if (room >= 0 && !(ArrayBuffer.isView(member) && member.length * VALUE_COST > room)) return member;
    throw nodeError(
      RangeError,
      "ERR_JSON_TOO_LARGE",
      `The value's JSON is larger than about ${maxSize} bytes`,
    );
  });
}

module.exports = { stringify };
