// The locale-aware methods of String, Number, BigInt, Date and Array. Each takes its `this` first.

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

// A sort passes the same arguments a million times, and even a cache key would cost more than the comparison.
let last;
const isPrimitive = (value) => Object(value) !== value;

function rememberCollator(locales, options) {
  const { compare } = require("intl/collator").collatorFor(locales, options);
  const { usage, localeMatcher, collation, numeric, caseFirst, sensitivity, ignorePunctuation } = options;
  const settings = {
    locales,
    usage,
    localeMatcher,
    collation,
    numeric,
    caseFirst,
    sensitivity,
    ignorePunctuation,
  };
  if (Object.values(settings).every(isPrimitive)) last = { ...settings, compare };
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
  if (typeof locales === "object" && Array.isArray(locales)) {
    if (locales.length === 0) locales = undefined;
    else if (locales.length === 1 && typeof locales[0] === "string") locales = locales[0];
  }
  const same =
    last !== undefined &&
    options !== null &&
    locales === last.locales &&
    options.numeric === last.numeric &&
    options.sensitivity === last.sensitivity &&
    options.caseFirst === last.caseFirst &&
    options.ignorePunctuation === last.ignorePunctuation &&
    options.usage === last.usage &&
    options.collation === last.collation &&
    options.localeMatcher === last.localeMatcher;
  return (same ? last.compare : rememberCollator(locales, options))(value, that);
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
