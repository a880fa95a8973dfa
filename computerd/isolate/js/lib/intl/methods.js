// The locale-aware methods of String, Number, BigInt, Date and Array. Each takes its `this` first.

const { isArray } = Array;
const { getTime } = Date.prototype;
const NO_OPTIONS = Object.freeze(Object.create(null));
// The languages whose case mappings differ from Unicode's default.
const SPECIAL_CASING = ["az", "el", "hy", "lt", "tr"];

let numbers;
let dates;

function numberToLocaleString(value, locales, options) {
  if (typeof value !== "number" && typeof value !== "bigint") {
    value = (host.classOf(Object(value)) === "BigInt" ? BigInt : Number).prototype.valueOf.call(value);
  }
  numbers ??= require("intl/number-format");
  return numbers.formatNumber(numbers.numberFormatFor(locales, options), value);
}

const dateMethod = (formatFor) => (date, locales, options) => {
  const time = getTime.call(date);
  if (Number.isNaN(time)) return "Invalid Date";
  dates ??= require("intl/date-time-format");
  return dates.formatTime(dates[formatFor](locales, options), time);
};

const arraysInProgress = new Set();

function arrayToLocaleString(array, locales, options) {
  if (arraysInProgress.has(array)) return "";
  arraysInProgress.add(array);
  try {
    const show = (item) =>
      item === undefined || item === null ? "" : `${item.toLocaleString(locales, options)}`;
    const texts = [];
    for (let i = 0, { length } = array; i < length; i++) texts.push(show(array[i]));
    return texts.join(",");
  } finally {
    arraysInProgress.delete(array);
  }
}

function thisString(value, method) {
  if (value === undefined || value === null) {
    throw new TypeError(`String.prototype.${method} called on null or undefined`);
  }
  return `${value}`;
}

const languageOf = require("intl/options").remembered(
  [],
  (locales) => require("intl/tags").canonicalLocales(locales)[0]?.split("-")[0] ?? "en",
);

const caseMethod = (method, upper) => (value, locales) => {
  const text = thisString(value, method);
  const language = languageOf(locales);
  if (SPECIAL_CASING.includes(language)) return host.native("intl.text.change_case", language, text, upper);
  return upper ? text.toUpperCase() : text.toLowerCase();
};

// A sort passes the same few arguments a million times, and even a cache key would cost more than the comparison.
const recentCollators = [];
const MAX_RECENT_COLLATORS = 4;
const isPrimitive = (value) => Object(value) !== value;
const isFixedTag = (tag) => isPrimitive(tag) || require("intl/tags").localeTags.has(tag);

function areSameTags(given, kept) {
  if (!isArray(given) || !isArray(kept) || given.length !== kept.length) return false;
  for (let i = 0; i < kept.length; i++) if (given[i] !== kept[i]) return false;
  return true;
}

function rememberCollator(locales, options) {
  const { compare } = require("intl/collator").collatorFor(locales, options);
  const { usage, localeMatcher, collation, numeric, caseFirst, sensitivity, ignorePunctuation } = options;
  const settings = { usage, localeMatcher, collation, numeric, caseFirst, sensitivity, ignorePunctuation };
  if (isArray(locales)) locales = [...locales];
  if ([locales].flat().every(isFixedTag) && Object.values(settings).every(isPrimitive)) {
    if (recentCollators.unshift({ ...settings, locales, compare }) > MAX_RECENT_COLLATORS) recentCollators.pop();
  }
  return compare;
}

let compareByDefault;

function localeCompare(value, that, locales, options) {
  if (typeof value !== "string") value = thisString(value, "localeCompare");
  if (options === undefined) {
    if (locales === undefined) {
      return (compareByDefault ??= require("intl/collator").collatorFor().compare)(value, that);
    }
    options = NO_OPTIONS;
  }
  for (let i = 0; i < recentCollators.length && options !== null; i++) {
    const recent = recentCollators[i];
    const isSame =
      (locales === recent.locales || areSameTags(locales, recent.locales)) &&
      options.numeric === recent.numeric &&
      options.sensitivity === recent.sensitivity &&
      options.caseFirst === recent.caseFirst &&
      options.ignorePunctuation === recent.ignorePunctuation &&
      options.usage === recent.usage &&
      options.collation === recent.collation &&
      options.localeMatcher === recent.localeMatcher;
    if (isSame) return recent.compare(value, that);
  }
  return rememberCollator(locales, options)(value, that);
}

module.exports = {
  numberToLocaleString,
  dateToLocaleString: dateMethod("dateTimeFormatFor"),
  dateToLocaleDateString: dateMethod("dateFormatFor"),
  dateToLocaleTimeString: dateMethod("timeFormatFor"),
  arrayToLocaleString,
  toLocaleUpperCase: caseMethod("toLocaleUpperCase", true),
  toLocaleLowerCase: caseMethod("toLocaleLowerCase", false),
  localeCompare,
};
