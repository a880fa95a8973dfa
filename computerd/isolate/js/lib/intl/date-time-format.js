// Intl.DateTimeFormat.

const { unsupported } = require("errors");
const { Options, listAsJson, remembered, withoutUndefined } = require("intl/options");
const { expectRange, isSide, toParts, toRangeParts } = require("intl/parts");
const { callableService } = require("intl/service");
const { ResolvedLocale } = require("intl/tags");

const HOUR_CYCLES = ["h11", "h12", "h23", "h24"];
const STYLES = ["full", "long", "medium", "short"];
const MAX_TIME = 8.64e15;

const numeric = (symbol) => ({ numeric: symbol, "2-digit": symbol.repeat(2) });
const textual = (symbol, short = 1) => ({
  short: symbol.repeat(short),
  long: symbol.repeat(4),
  narrow: symbol.repeat(5),
});

// Each component's values, and their symbols in an ICU skeleton.
const COMPONENTS = {
  weekday: textual("E"),
  era: textual("G"),
  year: numeric("y"),
  month: { ...numeric("M"), ...textual("M", 3) },
  day: numeric("d"),
  dayPeriod: textual("B"),
  hour: numeric("j"),
  minute: numeric("m"),
  second: numeric("s"),
  fractionalSecondDigits: { 1: "S", 2: "SS", 3: "SSS" },
  timeZoneName: {
    short: "z",
    long: "zzzz",
    shortOffset: "O",
    longOffset: "OOOO",
    shortGeneric: "v",
    longGeneric: "vvvv",
  },
};
// Other symbols that a locale's pattern may use for the same component.
const SYNONYMS = { c: "E", e: "E", L: "M", b: "B", h: "j", H: "j", k: "j", K: "j" };

const DATE = {
  components: ["weekday", "year", "month", "day"],
  defaults: { year: "numeric", month: "numeric", day: "numeric" },
};
const TIME = {
  components: ["dayPeriod", "hour", "minute", "second", "fractionalSecondDigits"],
  defaults: { hour: "numeric", minute: "numeric", second: "numeric" },
};

const OPTION_NAMES = [
  ...["localeMatcher", "formatMatcher", "calendar", "numberingSystem", "hour12", "hourCycle", "timeZone"],
  ...["dateStyle", "timeStyle", ...Object.keys(COMPONENTS)],
];

function readComponents(options) {
  const read = (name) =>
    name === "fractionalSecondDigits"
      ? options.integer(name, 1, 3)
      : options.choice(name, Object.keys(COMPONENTS[name]));
  return withoutUndefined(Object.fromEntries(Object.keys(COMPONENTS).map((name) => [name, read(name)])));
}

// The components that a pattern shows, which may differ from those asked for.
function componentsOf(pattern) {
  const fields = pattern.replace(/'[^']*'/g, " ").match(/([a-zA-Z])\1*/g) ?? [];
  const symbols = fields.map((field) => {
    const symbol = SYNONYMS[field[0]] ?? field[0];
    return symbol.repeat("EGBz".includes(symbol) && field.length < 4 ? 1 : field.length);
  });
  const shown = {};
  for (const [name, values] of Object.entries(COMPONENTS)) {
    shown[name] = Object.keys(values).find((value) => symbols.includes(values[value]));
  }
  shown.fractionalSecondDigits &&= Number(shown.fractionalSecondDigits);
  return shown;
}

function readTimeZone(options) {
  const name = options.string("timeZone");
  const found = name === undefined ? (host.timeZone ?? ["UTC", "UTC"]) : host.native("intl.date.find_zone", name);
  if (found === null) throw new RangeError(`Invalid time zone specified: ${name}`);
  return found;
}

// Undefined leaves the choice to the locale.
function readHourCycle(options, locale) {
  const hour12 = options.boolean("hour12");
  const hourCycle = options.choice("hourCycle", HOUR_CYCLES);
  if (hour12 === undefined) return locale.keyword("hc", hourCycle, (value) => HOUR_CYCLES.includes(value));
  if (!hour12) return "h23";
  return /^ja\b|-JP\b/.test(locale.base) ? "h11" : "h12"; // only Japan counts twelve hours from zero
}

function checkStyles(components, dateStyle, timeStyle, required) {
  const [component] = Object.keys(components);
  if (component !== undefined) {
    throw new TypeError(
      `Can't set option ${component} when ${dateStyle ? "dateStyle" : "timeStyle"} is used`,
    );
  }
  if (dateStyle && !required.includes(DATE)) throw new TypeError("Invalid option : dateStyle");
  if (timeStyle && !required.includes(TIME)) throw new TypeError("Invalid option : timeStyle");
}

// If the options name no component of the `required` groups, those of `defaults` are shown.
function build(locales, given, required, defaults) {
  const options = new Options("DateTimeFormat", given);
  const locale = new ResolvedLocale(locales, options);
  const calendar = locale.calendar(options) ?? host.native("intl.date.default_calendar", locale.base);
  const numberingSystem = locale.numberingSystem(options);
  const wantedCycle = readHourCycle(options, locale);
  const [zone, timeZone] = readTimeZone(options);
  const components = readComponents(options);
  options.choice("formatMatcher", ["basic", "best fit"]);
  const dateStyle = options.choice("dateStyle", STYLES);
  const timeStyle = options.choice("timeStyle", STYLES);

  const styled = dateStyle !== undefined || timeStyle !== undefined;
  if (styled) {
    checkStyles(components, dateStyle, timeStyle, required);
  } else if (!required.some((group) => group.components.some((name) => name in components))) {
    Object.assign(components, ...defaults.map((group) => group.defaults));
  }

  const tag = locale.with({ ca: calendar, nu: numberingSystem });
  const hourCycle =
    timeStyle || components.hour
      ? (wantedCycle ?? host.native("intl.date_patterns.default_hour_cycle", tag))
      : undefined;
  const skeleton = Object.keys(COMPONENTS).map((name) => COMPONENTS[name][components[name]] ?? "");
  const pattern = styled
    ? host.native("intl.date_patterns.for_styles", tag, dateStyle, timeStyle, hourCycle)
    : host.native("intl.date_patterns.for_skeleton", tag, skeleton.join(""), hourCycle);
  const tagWithCycle = locale.with({ ca: calendar, nu: numberingSystem, hc: hourCycle });
  return {
    spec: listAsJson([tagWithCycle, pattern, dateStyle, zone]),
    resolved: {
      locale: locale.tag,
      calendar,
      numberingSystem,
      timeZone,
      hourCycle,
      hour12: hourCycle && (hourCycle === "h11" || hourCycle === "h12"),
      ...(styled ? { dateStyle, timeStyle } : componentsOf(pattern)),
    },
  };
}

// A format depends on the session's time zone, so the cache starts over when that changes.
function formatsShowing(required, defaults) {
  let formats, zone;
  return (locales, options) => {
    if (formats === undefined || zone !== host.timeZone) {
      formats = remembered(OPTION_NAMES, (...given) => build(...given, required, defaults));
      zone = host.timeZone;
    }
    return formats(locales, options);
  };
}

const constructedFormatFor = formatsShowing([DATE, TIME], [DATE]);

function toTime(date) {
  const time = date === undefined ? Date.now() : Math.trunc(+date);
  if (!(Math.abs(time) <= MAX_TIME)) throw new RangeError("Invalid time value");
  return time + 0; // never -0
}

// As in Node, the narrow space that CLDR puts before AM and PM is a plain one, except in parts and ranges.
const formatTime = ({ spec }, time) => host.native("intl.date.text", spec, time).replaceAll("\u202f", " ");

class DateTimeFormat {
  #format;
  #bound;

  constructor(locales = undefined, options = undefined) {
    this.#format = constructedFormatFor(locales, options);
  }

  get format() {
    return (this.#bound ??= (date) => formatTime(this.#format, toTime(date)));
  }

  formatToParts(date) {
    return toParts(host.native("intl.date.parts", this.#format.spec, toTime(date)));
  }

  formatRange(start, end) {
    return this.#range(start, end)?.[0] ?? formatTime(this.#format, toTime(start));
  }

  formatRangeToParts(start, end) {
    return toRangeParts(
      this.#range(start, end) ?? host.native("intl.date.parts", this.#format.spec, toTime(start)),
    );
  }

  // Undefined if both ends look the same.
  #range(start, end) {
    expectRange(start, end);
    const { spec, resolved } = this.#format;
    const formatted = host.native("intl.date.range_parts", spec, toTime(start), toTime(end));
    if (formatted === null) throw unsupported(`timeZoneName for this range in ${resolved.timeZone}`);
    return formatted[1].some(isSide) ? formatted : undefined;
  }

  resolvedOptions() {
    return withoutUndefined(this.#format.resolved);
  }
}

module.exports = {
  DateTimeFormat: callableService(DateTimeFormat),
  dateTimeFormatFor: formatsShowing([DATE, TIME], [DATE, TIME]),
  dateFormatFor: formatsShowing([DATE], [DATE]),
  timeFormatFor: formatsShowing([TIME], [TIME]),
  formatTime,
};
