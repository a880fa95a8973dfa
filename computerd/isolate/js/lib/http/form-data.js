// FormData.

const { Blob, File } = require("buffer/blob");
const { printAs, missingArguments, iterateEntries, toText } = require("web-class");

function entryOf(args) {
  if (args.length < 2) throw missingArguments("name", "value");
  const [name, value, filename] = args;
  if (!(value instanceof Blob)) {
    if (filename !== undefined)
      throw new TypeError("A field with a file name must be a Blob: use new Blob([bytes])");
    return [toText(name), toText(value)];
  }
  if (value instanceof File && filename === undefined) return [toText(name), value];
  return [toText(name), new File([value], filename ?? "blob", value)];
}

class FormData {
  #entries = [];

  constructor(form = undefined) {
    if (form !== undefined) throw new TypeError("FormData takes no argument: add its fields with append()");
  }

  append(...args) {
    this.#entries.push(entryOf(args));
  }

  set(...args) {
    const entry = entryOf(args);
    const first = this.#entries.findIndex(([name]) => name === entry[0]);
    this.delete(entry[0]);
    this.#entries.splice(first < 0 ? this.#entries.length : first, 0, entry);
  }

  delete(name) {
    name = toText(name);
    this.#entries = this.#entries.filter((entry) => entry[0] !== name);
  }

  get(name) {
    name = toText(name);
    return this.#entries.find((entry) => entry[0] === name)?.[1] ?? null;
  }

  getAll(name) {
    name = toText(name);
    return this.#entries.filter((entry) => entry[0] === name).map((entry) => entry[1]);
  }

  has(name) {
    return this.get(name) !== null;
  }

  *entries() {
    for (let i = 0; i < this.#entries.length; i++) yield [...this.#entries[i]];
  }
}

iterateEntries(FormData);
printAs(FormData, (form, show) => {
  const groups = Map.groupBy(form, ([name]) => name);
  const shown = (entries) => (entries.length === 1 ? entries[0][1] : entries.map((entry) => entry[1]));
  return show(Object.fromEntries(groups.entries().map(([name, entries]) => [name, shown(entries)])));
});

module.exports = { FormData };
