// Intl.Collator. A sort compares each string many times, so short ones are compared by cached sort keys.
// A long sort answers for the collator itself: see sort/collated.js.

const { Options, listAsJson, remembered } = require("intl/options");
const { callableService } = require("intl/service");
const { ResolvedLocale, typeOption } = require("intl/tags");
const { collators, watch } = require("sort/watch");

const CASE_ORDERS = ["upper", "lower", "false"];
const OPTION_NAMES = [
  "usage",
  "localeMatcher",
  "collation",
  "numeric",
  "caseFirst",
  "sensitivity",
  "ignorePunctuation",
];
const MAX_KEYED_LENGTH = 2000;
const MAX_KEY_CACHE_BYTES = 32 * 1024 * 1024;
const BYTES_PER_ENTRY = 120;

// The comparators that hold sort keys, each by the function that drops them. One budget covers them all.
const keyHolders = new Set();
let keyBytes = 0;

function dropAllKeys() {
  for (const drop of keyHolders) drop();
  keyHolders.clear();
  keyBytes = 0;
}

function registered(compare) {
  collators.add(compare);
  return compare;
}

function comparator(spec) {
  // Not a Map, which would hash the text anew at each look-up.
  let keys = Object.create(null);
  const dropKeys = () => (keys = Object.create(null));

  function addKey(text) {
    if (keyBytes === 0) queueMicrotask(dropAllKeys); // a sort is synchronous, and the session lives long
    if (keyBytes > MAX_KEY_CACHE_BYTES) dropAllKeys();
    const key = host.native("intl.collation.sort_key", spec, text);
    watch.keysMade++;
    keyHolders.add(dropKeys);
    keyBytes += BYTES_PER_ENTRY + text.length + key.length;
    return (keys[text] = key);
  }

  return registered((left, right) => {
    if (typeof left !== "string") left = `${left}`;
    if (typeof right !== "string") right = `${right}`;
    const known = watch.listener?.(spec, left, right);
    if (known !== undefined) return known;
    if (left.length > MAX_KEYED_LENGTH || right.length > MAX_KEYED_LENGTH) {
      return host.native("intl.collation.compare", spec, left, right);
    }
    const leftKey = keys[left] ?? addKey(left);
    const rightKey = keys[right] ?? addKey(right);
    return leftKey < rightKey ? -1 : leftKey === rightKey ? 0 : 1;
  });
}

function build(locales, given) {
  const options = new Options("Collator", given);
  const usage = options.choice("usage", ["sort", "search"], "sort");
  const locale = new ResolvedLocale(locales, options);
  const collation = locale.keyword(
    "co",
    typeOption(options, "collation"),
    (name) => usage === "sort" && host.native("intl.locales.collations", locale.base).includes(name),
  );
  const numeric = locale.keyword("kn", options.boolean("numeric")?.toString(), (v) =>
    /^(true|false)$/.test(v),
  );
  const caseFirst = locale.keyword("kf", options.choice("caseFirst", CASE_ORDERS), (v) =>
    CASE_ORDERS.includes(v),
  );
  const sensitivity = options.choice("sensitivity", ["base", "accent", "case", "variant"], "variant");
  const spec = listAsJson([
    locale.with({ co: usage === "search" ? "search" : collation }),
    sensitivity,
    numeric && numeric === "true",
    caseFirst,
    options.boolean("ignorePunctuation"),
  ]);
  return { spec, compare: comparator(spec), locale: locale.tag, usage, sensitivity, collation };
}

const collatorFor = remembered(OPTION_NAMES, build);

class Collator {
  #state;

  constructor(locales = undefined, options = undefined) {
    this.#state = collatorFor(locales, options);
  }

  get compare() {
    return this.#state.compare;
  }

  resolvedOptions() {
    const { spec, locale, usage, sensitivity, collation = "default" } = this.#state;
    const { ignorePunctuation, numeric, caseFirst } = host.native("intl.collation.settings", spec);
    return { locale, usage, sensitivity, ignorePunctuation, collation, numeric, caseFirst };
  }
}

module.exports = { Collator: callableService(Collator), collatorFor };
