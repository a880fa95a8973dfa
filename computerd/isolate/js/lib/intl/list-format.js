// Intl.ListFormat.

const { Options, listAsJson, remembered } = require("intl/options");
const { service } = require("intl/service");
const { ResolvedLocale } = require("intl/tags");

const listFormatFor = remembered(["localeMatcher", "type", "style"], (locales, given) => {
  const options = Options.strict("ListFormat", given);
  const resolved = {
    locale: new ResolvedLocale(locales, options).tag,
    type: options.choice("type", ["conjunction", "disjunction", "unit"], "conjunction"),
    style: options.choice("style", ["long", "short", "narrow"], "long"),
  };
  return { resolved, spec: listAsJson(Object.values(resolved)) };
});

class ListFormat {
  #format;

  constructor(locales = undefined, options = undefined) {
    this.#format = listFormatFor(locales, options);
  }

  format(list) {
    return this.#parts(list)
      .map((part) => part.value)
      .join("");
  }

  formatToParts(list) {
    return this.#parts(list);
  }

  #parts(list = []) {
    const items = [...list];
    for (const item of items) {
      if (typeof item !== "string")
        throw new TypeError(`Iterable yielded ${String(item)} which is not a string`);
    }
    if (items.length === 0) return [];
    // The text between items is the same all through the middle of a list, so ICU need see only four.
    const sample = items.length > 4 ? [...items.slice(0, 2), ...items.slice(-2)] : items;
    const gaps = host.native("intl.phrases.list_gaps", this.#format.spec, sample);
    const gapBefore = (i) => gaps[i < 2 ? i : Math.max(2, i - items.length + sample.length)];
    const parts = [];
    for (let i = 0; i <= items.length; i++) {
      if (gapBefore(i) !== "") parts.push({ type: "literal", value: gapBefore(i) });
      if (i < items.length) parts.push({ type: "element", value: items[i] });
    }
    return parts;
  }

  resolvedOptions() {
    return { ...this.#format.resolved };
  }
}

module.exports = { ListFormat: service(ListFormat) };
