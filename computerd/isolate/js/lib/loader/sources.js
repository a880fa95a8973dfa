// The text behind each file name that can appear in a stack.

const files = new Map();
let count = 0;

// A name that no other version of the file has. Stacks leave out the suffix.
const uniqueName = (path) => `${path}?${++count}`;

// Each shift is [line, column, width]: text of that width was inserted, ending at that column.
function remember(fileName, record, shifts) {
  const file = { record, shifts };
  files.set(fileName, file).set(record.path, file);
}

const recordOf = (fileName) => files.get(fileName)?.record;
const sourceOf = (fileName) => recordOf(fileName)?.text;

function originalColumn(fileName, line, column) {
  let original = column;
  for (const [shifted, end, width] of files.get(fileName)?.shifts ?? []) {
    if (shifted === line) original -= Math.min(width, Math.max(0, column - (end - width)));
  }
  return original;
}

module.exports = { uniqueName, remember, recordOf, lookups: { sourceOf, originalColumn } };
