// Arranges an object's printed entries on one line, in columns, or one to a line.
// The numbers here are the ones that make lines break where Node breaks them.

const { stripTerminalSequences, widthOf } = require("inspect/text");

const SEPARATOR_WIDTH = ", ".length;
const MIN_GRID_ENTRIES = 7;
const MAX_GRID_COLUMNS = 15;
const CHARACTER_ASPECT = 2.5;
const SINGLE_LINE_MARGIN = 10;

const visibleLength = (text, options) => (options.colors ? stripTerminalSequences(text) : text).length;

function fitsIn(room, entries, options) {
  for (let i = 0; i < entries.length && room >= 0; i++) room -= visibleLength(entries[i], options) + 1;
  return room >= 0;
}

// Aims at a roughly square block. One column means that a grid would not help.
function countColumns(widths, entryCount, room, options) {
  const widest = widths.reduce((a, b) => (a > b ? a : b), 0);
  const cell = widest + SEPARATOR_WIDTH;
  const total = widths.reduce((sum, width) => sum + width + SEPARATOR_WIDTH, 0);
  const oneEntryDominates = widest > 6 && total / cell <= 5;
  if (cell * 3 >= room || oneEntryDominates) return 1;
  const typical = Math.max(cell - 3 - Math.sqrt(cell - total / entryCount), 1);
  const square = Math.round(Math.sqrt(CHARACTER_ASPECT * typical * widths.length) / typical);
  return Math.min(square, Math.floor(room / cell), options.compact * 4, MAX_GRID_COLUMNS);
}

// The rows of a grid of list entries, or null. A closing "... more items" keeps a row to itself.
function gridRows(entries, shape, indent, options) {
  const cells = entries.length > options.maxArrayLength ? entries.slice(0, -1) : entries;
  const widths = cells.map(widthOf);
  const columns = countColumns(widths, entries.length, options.breakLength - indent, options);
  if (!(columns > 1)) return null;
  const columnWidths = new Array(columns).fill(0);
  widths.forEach((width, i) => {
    if (width > columnWidths[i % columns]) columnWidths[i % columns] = width;
  });
  const alignRight = shape.startsWithNumbers(entries.length);
  const rows = [];
  for (let first = 0; first < cells.length; first += columns) {
    const last = Math.min(first + columns, cells.length) - 1;
    let row = "";
    for (let i = first; i <= last; i++) {
      const padding = " ".repeat(columnWidths[i - first] - widths[i]);
      if (alignRight) row += padding + cells[i] + (i < last ? ", " : "");
      else row += i < last ? `${cells[i]}, ${padding}` : cells[i];
    }
    rows.push(row);
  }
  if (cells !== entries) rows.push(entries.at(-1));
  return rows;
}

// `compact: true`: the first entry shares the opening line and the last one the closing line.
function arrangeTightly(entries, { title, open, close }, indent, options) {
  const opening = title === "" ? open : `${open} ${title}`;
  if (!title.includes("\n") && fitsIn(options.breakLength, entries, options)) {
    return `${opening} ${entries.join(", ")} ${close}`;
  }
  const newline = `\n${" ".repeat(indent + 2)}`;
  return `${opening}${opening.length === 1 ? " " : newline}${entries.join(`,${newline}`)} ${close}`;
}

// `levelsBelow` is how deep the last nested object went: only the innermost few levels may share a line.
function arrange(entries, shape, indent, levelsBelow, options) {
  if (options.compact === true) return arrangeTightly(entries, shape, indent, options);
  const { title, open, close } = shape;
  const opening = title === "" ? open : `${title} ${open}`;
  let rows = null;
  if (options.compact >= 1) {
    if (shape.isList && entries.length >= MIN_GRID_ENTRIES) rows = gridRows(entries, shape, indent, options);
    const taken = indent + title.length + open.length + entries.length + SINGLE_LINE_MARGIN;
    const mayShareLine = rows === null && levelsBelow < options.compact && !title.includes("\n");
    if (mayShareLine && fitsIn(options.breakLength - taken, entries, options)) {
      const line = entries.join(", ");
      if (!line.includes("\n")) return `${opening} ${line} ${close}`;
    }
  }
  const newline = `\n${" ".repeat(indent)}`;
  return `${opening}${newline}  ${(rows ?? entries).join(`,${newline}  `)}${newline}${close}`;
}

module.exports = { arrange, visibleLength };
