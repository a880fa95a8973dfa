// Intl.NumberFormat.

const { unsupported } = require("errors");
const { DIGIT_OPTIONS, digitsSkeleton, readDigits } = require("intl/digits");
const { Options, listAsJson, remembered, withoutUndefined } = require("intl/options");
const { expectRange, toParts } = require("intl/parts");
const { callableService } = require("intl/service");
const { ResolvedLocale } = require("intl/tags");

const UNITS = `acre bit byte celsius centimeter day degree fahrenheit fluid-ounce foot gallon gigabit gigabyte
  gram hectare hour inch kilobit kilobyte kilogram kilometer liter megabit megabyte meter microsecond mile
  mile-scandinavian milliliter millimeter millisecond minute month nanosecond ounce percent petabyte pound
  second stone terabit terabyte week yard year`.split(/\s+/);

// Option values, and their words in an ICU number skeleton.
const CURRENCY_WIDTHS = { code: "iso-code", symbol: "short", narrowSymbol: "narrow", name: "full-name" };
const UNIT_WIDTHS = { short: "short", narrow: "narrow", long: "full-name" };
const GROUPINGS = { min2: "min2", auto: "auto", always: "on-aligned", false: "off" };
const SIGNS = {
  auto: { standard: "auto", accounting: "accounting" },
  never: { standard: "never", accounting: "never" },
  always: { standard: "always", accounting: "accounting-always" },
  exceptZero: { standard: "except-zero", accounting: "accounting-except-zero" },
  negative: { standard: "negative", accounting: "accounting-negative" },
};

const OPTION_NAMES = [
  ...["localeMatcher", "numberingSystem", "style", "currency", "currencyDisplay", "currencySign", "unit"],
  ...["unitDisplay", "notation", "compactDisplay", "useGrouping", "signDisplay", ...DIGIT_OPTIONS],
];

function isUnit(unit) {
  const simple = unit.split("-per-");
  return simple.length <= 2 && simple.every((name) => UNITS.includes(name));
}

function readStyle(options) {
  const style = options.choice("style", ["decimal", "percent", "currency", "unit"], "decimal");
  const currency = options.string("currency");
  const currencyDisplay = options.choice("currencyDisplay", Object.keys(CURRENCY_WIDTHS), "symbol");
  const currencySign = options.choice("currencySign", ["standard", "accounting"], "standard");
  const unit = options.string("unit");
  const unitDisplay = options.choice("unitDisplay", Object.keys(UNIT_WIDTHS), "short");
  if (currency !== undefined && !/^[a-z]{3}$/i.test(currency)) {
    throw new RangeError(`Invalid currency code : ${currency}`);
  }
  if (unit !== undefined && !isUnit(unit)) {
    throw new RangeError(`Invalid unit argument for Intl.NumberFormat() '${unit}'`);
  }
  if (style === "currency") {
    if (currency === undefined) throw new TypeError("Currency code is required with currency style.");
    return { style, currency: currency.toUpperCase(), currencyDisplay, currencySign };
  }
  if (style === "unit") {
    if (unit === undefined) throw new TypeError("Unit is required with unit style.");
    return { style, unit, unitDisplay };
  }
  return { style };
}

function usualFractionDigits({ style, currency }) {
  if (style !== "currency") return [0, style === "percent" ? 0 : 3];
  const digits = host.native("intl.number.currency_digits", currency);
  return [digits, digits];
}

function readGrouping(options, usual) {
  const value = options.values.useGrouping;
  if (value === undefined || value === "true" || value === "false") return usual;
  if (value === true) return "always";
  return value ? options.check("useGrouping", `${value}`, ["min2", "auto", "always"]) : false;
}

function styleSkeleton({ style, currency, currencyDisplay, unit, unitDisplay }) {
  if (style === "currency") return `currency/${currency} unit-width-${CURRENCY_WIDTHS[currencyDisplay]}`;
  if (style === "unit") return `unit/${unit} unit-width-${UNIT_WIDTHS[unitDisplay]}`;
  return style === "percent" ? "percent scale/100" : "";
}

function build(locales, given) {
  const options = new Options("NumberFormat", given);
  const locale = new ResolvedLocale(locales, options);
  const numberingSystem = locale.numberingSystem(options);
  const style = readStyle(options);
  const notation = options.choice(
    "notation",
    ["standard", "scientific", "engineering", "compact"],
    "standard",
  );
  const compact = notation === "compact";
  const precision = readDigits(options, ...usualFractionDigits(style), compact);
  const compactDisplay = options.choice("compactDisplay", ["short", "long"], "short");
  const useGrouping = readGrouping(options, compact ? "min2" : "auto");
  const signDisplay = options.choice("signDisplay", Object.keys(SIGNS), "auto");

  const skeleton = [
    styleSkeleton(style),
    digitsSkeleton(precision),
    compact ? `compact-${compactDisplay}` : notation === "standard" ? "" : notation,
    `group-${GROUPINGS[useGrouping]}`,
    `sign-${SIGNS[signDisplay][style.currencySign ?? "standard"]}`,
  ].join(" ");
  return {
    spec: listAsJson([locale.with({ nu: numberingSystem }), skeleton]),
    resolved: {
      locale: locale.tag,
      numberingSystem,
      ...style,
      ...precision.digits,
      useGrouping,
      notation,
      compactDisplay: compact ? compactDisplay : undefined,
      signDisplay,
      ...precision.rounding,
    },
  };
}

const numberFormatFor = remembered(OPTION_NAMES, build);

// A number, or a decimal numeral for what a number cannot hold exactly.
function exactValue(value) {
  if (typeof value === "number") return value;
  if (Object(value) === value && typeof value.valueOf?.() === "bigint") value = value.valueOf();
  if (typeof value === "bigint") return `${value}`;
  const number = +value;
  if (typeof value !== "string" || number === 0 || !Number.isFinite(number)) return number;
  return /^\s*0[box]/i.test(value) ? `${BigInt(value)}` : value.trim();
}

const formatNumber = ({ spec }, value) => host.native("intl.number.text", spec, exactValue(value));

// ICU has one type for both signs, and calls NaN and infinity integers.
function refineType(part, value, { style }) {
  if (part.type === "sign") {
    part.type = value < 0 || Object.is(value, -0) ? "minusSign" : "plusSign";
  } else if (part.type === "integer" && typeof value === "number" && !Number.isFinite(value)) {
    part.type = Number.isNaN(value) ? "nan" : "infinity";
  } else if (part.type === "percentSign" && style === "unit") {
    part.type = "unit";
  }
  return part;
}

class NumberFormat {
  #format;
  #bound;

  constructor(locales = undefined, options = undefined) {
    this.#format = numberFormatFor(locales, options);
  }

  get format() {
    return (this.#bound ??= (value) => formatNumber(this.#format, value));
  }

  formatToParts(value) {
    const { spec, resolved } = this.#format;
    const exact = exactValue(value);
    return toParts(host.native("intl.number.parts", spec, exact)).map((part) =>
      refineType(part, exact, resolved),
    );
  }

  formatRange(start, end) {
    expectRange(start, end);
    const ends = [exactValue(start), exactValue(end)];
    if (ends.some(Number.isNaN)) throw new RangeError("A range cannot start or end at NaN");
    return host.native("intl.number.range_text", this.#format.spec, ...ends);
  }

  // ICU misplaces the two ends whenever it adds a space after a currency.
  formatRangeToParts() {
    throw unsupported("Intl.NumberFormat.prototype.formatRangeToParts");
  }

  resolvedOptions() {
    return withoutUndefined(this.#format.resolved);
  }
}

module.exports = { NumberFormat: callableService(NumberFormat), UNITS, numberFormatFor, formatNumber };
