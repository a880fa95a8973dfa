// What is known of each file name that can appear in a stack. Nothing here holds an instance.

const MADE = "<anonymous>?";
const texts = new Map(); // the latest for each path
const shiftsByName = new Map(); // packed, as they are kept for every version: any may still be running
let count = 0;

// A name that no other version of the file has. Stacks leave out the suffix.
const uniqueName = (path) => `${path}?${++count}`;

const isInPackage = (path) => path.includes("/node_modules/");

const rememberText = (path, text) => void texts.set(path, text);

// One list for each rewriting of the text, in order. Each shift is [line, column, width]: text of that width
// was inserted, ending at that column.
function rememberShifts(fileName, ...rewritings) {
  const moved = rewritings.filter((shifts) => shifts?.length > 0).reverse();
  if (moved.length > 0) shiftsByName.set(fileName, moved.map((shifts) => Uint32Array.from(shifts.flat())));
}

// The file name of a function that the code at `path` made from text.
const madeBy = (path) => MADE + encodeURIComponent(path);

// Of the file that this code is in, or that made it. Undefined for a cell.
function pathOf(fileName) {
  if (fileName.startsWith(MADE)) return decodeURIComponent(fileName.slice(MADE.length));
  const path = fileName.replace(/\?\d+$/, "");
  return texts.has(path) ? path : undefined;
}

function unshifted(shifts, line, column) {
  let original = column;
  for (let i = 0; i < shifts.length; i += 3) {
    const [end, width] = [shifts[i + 1], shifts[i + 2]];
    if (shifts[i] === line) original -= Math.min(width, Math.max(0, column - (end - width)));
  }
  return original;
}

const originalColumn = (fileName, line, column) =>
  (shiftsByName.get(fileName) ?? []).reduce((at, shifts) => unshifted(shifts, line, at), column);

const sourceOf = (fileName) => texts.get(pathOf(fileName));

const lookups = { sourceOf, originalColumn };

module.exports = { isInPackage, lookups, madeBy, pathOf, rememberShifts, rememberText, uniqueName };
