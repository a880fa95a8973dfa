// console.table. A table stops growing at the size of one inspected value and says what it left out.

const { USUAL_ROOM, inspect } = require("inspect");
const { TYPED_ARRAY, isObject, isTypedArrayClass, slot, unwrap } = require("inspect/reflect");
const { clip, more, widthOf } = require("inspect/text");

const MAX_COLUMNS = 1000;
const MAX_HEADING_LENGTH = 1000;
const CELL_PADDING = " │ ".length;
const CELL_OPTIONS = { maxArrayLength: 3, breakLength: Infinity };
const INDEX = Symbol("the index column");
const VALUES = Symbol("the column of rows that are not objects");

// Up to `limit` keys, and how many there are. Long lists without holes are not enumerated.
function ownKeys(object, limit) {
  let length = Array.isArray(object) ? object.length : 0;
  if (ArrayBuffer.isView(object) && isTypedArrayClass(host.classOf(object))) {
    length = slot(TYPED_ARRAY, "length", object);
  }
  if (host.classOf(object) === "String") length = object.length;
  if (length > limit) {
    const indices = Array.from({ length: limit }, (_, i) => `${i}`);
    if (indices.every((index) => Object.hasOwn(object, index))) return { keys: indices, count: length };
  }
  const { keys, omitted } = host.firstKeys(object, limit);
  return { keys, count: keys.length + omitted };
}

class Table {
  columns = new Map(); // key -> { heading, width }
  rows = []; // each a Map of key -> text
  width = 0;
  // Big objects that fill many rows or cells are looked at once.
  recordKeys = new Map();
  objectTexts = new Map();

  keysOf(record) {
    if (!this.recordKeys.has(record)) this.recordKeys.set(record, ownKeys(record, MAX_COLUMNS + 1).keys);
    return this.recordKeys.get(record);
  }

  cellText(value) {
    if (!isObject(value)) return inspect(value, CELL_OPTIONS);
    if (!this.objectTexts.has(value)) {
      const object = unwrap(value);
      const isRecord = typeof object === "object" && object !== null && !Array.isArray(object);
      const isWide = isRecord && !ArrayBuffer.isView(object) && this.keysOf(object).length > 2;
      this.objectTexts.set(value, inspect(value, { ...CELL_OPTIONS, depth: isWide ? -1 : 0 }));
    }
    return this.objectTexts.get(value);
  }

  propertyText(object, key) {
    const { get, set, value } = Object.getOwnPropertyDescriptor(object, key) ?? {};
    if (get === undefined && set === undefined) return this.cellText(value);
    return `[${[get && "Getter", set && "Setter"].filter(Boolean).join("/")}]`;
  }

  addColumn(key, heading) {
    if (this.columns.has(key)) return;
    this.columns.set(key, { heading, width: widthOf(heading) });
    this.width += widthOf(heading) + CELL_PADDING;
  }

  addCell(key, text) {
    const column = this.columns.get(key);
    const growth = Math.max(widthOf(text) - column.width, 0);
    column.width += growth;
    this.width += growth;
    this.rows.at(-1).set(key, text);
  }

  // Lines are mostly three-byte box characters or padding; half the room keeps them within a log's budget.
  get isFull() {
    return this.width * (this.rows.length + 4) > USUAL_ROOM / 2;
  }

  render(keys, rowCount) {
    const columns = keys.map((key) => this.columns.get(key));
    const rule = (left, middle, right) =>
      left + columns.map((c) => "─".repeat(c.width + 2)).join(middle) + right;
    const pad = (text, i) => text + " ".repeat(columns[i].width - widthOf(text));
    const line = (texts) => `│ ${texts.map(pad).join(" │ ")} │`;
    const lines = [rule("┌", "┬", "┐"), line(columns.map((column) => column.heading)), rule("├", "┼", "┤")];
    for (const row of this.rows) lines.push(line(keys.map((key) => row.get(key) ?? "")));
    lines.push(rule("└", "┴", "┘"));
    if (rowCount > this.rows.length) lines.push(more(rowCount - this.rows.length, "row"));
    return lines.join("\n");
  }
}

function collectionTable(collection, { prototype }) {
  const table = new Table();
  const headings = ["(iteration index)", ...(prototype === Map.prototype ? ["Key"] : []), "Values"];
  for (const heading of headings) table.addColumn(heading, heading);
  for (const [key, value] of prototype.entries.call(collection)) {
    if (table.isFull) break;
    table.rows.push(new Map());
    table.addCell(headings[0], `${table.rows.length - 1}`);
    if (table.columns.has("Key")) table.addCell("Key", table.cellText(key));
    table.addCell("Values", table.cellText(value));
  }
  return table.render(headings, slot(prototype, "size", collection));
}

function recordTable(data, wanted) {
  const table = new Table();
  const heading = (key) => clip(key, MAX_HEADING_LENGTH);
  table.addColumn(INDEX, "(index)");
  for (const key of wanted ?? []) table.addColumn(key, heading(key));
  const { keys: indices, count } = ownKeys(data, USUAL_ROOM / 20);
  let lacksColumns = false;
  for (const index of indices) {
    if (table.isFull && table.rows.length > 0) break;
    table.rows.push(new Map());
    table.addCell(INDEX, heading(index));
    const value = Object.getOwnPropertyDescriptor(data, index)?.value;
    const record = isObject(value) ? unwrap(value) : null;
    if (record === null) {
      if (wanted !== undefined) continue;
      table.addColumn(VALUES, "Values");
      table.addCell(VALUES, table.propertyText(data, index));
      continue;
    }
    for (const key of wanted ?? table.keysOf(record)) {
      if (table.width > USUAL_ROOM / 10 || (table.columns.size > MAX_COLUMNS && !table.columns.has(key))) {
        lacksColumns = true;
      } else if (Object.hasOwn(record, key)) {
        table.addColumn(key, heading(key));
        table.addCell(key, table.propertyText(record, key));
      }
    }
  }
  // Columns come in the order that an object would keep them in: integers first.
  const names = [...table.columns.keys()].filter((key) => typeof key === "string");
  const ordered = Object.keys(Object.fromEntries(names.map((name) => [name, true])));
  const text = table.render([INDEX, ...ordered, ...(table.columns.has(VALUES) ? [VALUES] : [])], count);
  return lacksColumns ? `${text}\n... more columns` : text;
}

// The table's text, or undefined if the value is not one to make a table of.
function renderTable(value, columns) {
  if (columns !== undefined && !Array.isArray(columns)) {
    throw require("errors").invalidArgType("properties", "Array", columns);
  }
  const data = typeof value === "object" && value !== null ? unwrap(value) : null;
  if (data === null) return undefined;
  const className = host.classOf(data);
  if (className === "Map" || className === "Set")
    return collectionTable(data, className === "Map" ? Map : Set);
  if (className.endsWith(" Iterator")) return undefined;
  return recordTable(data, columns && Array.from(columns.slice(0, MAX_COLUMNS + 1), String));
}

module.exports = { renderTable };
