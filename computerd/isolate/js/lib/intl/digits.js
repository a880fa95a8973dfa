// The rounding options of NumberFormat and PluralRules, and their ICU number skeleton.

const INCREMENTS = [1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 2500, 5000];
const ROUNDING_MODES = {
  ceil: "ceiling",
  floor: "floor",
  expand: "up",
  trunc: "down",
  halfCeil: "half-ceiling",
  halfFloor: "half-floor",
  halfExpand: "half-up",
  halfTrunc: "half-down",
  halfEven: "half-even",
};
const DIGIT_OPTIONS = [
  "minimumIntegerDigits",
  "minimumFractionDigits",
  "maximumFractionDigits",
  "minimumSignificantDigits",
  "maximumSignificantDigits",
  "roundingIncrement",
  "roundingMode",
  "roundingPriority",
  "trailingZeroDisplay",
];

function fractionDigits(options, usualLeast, usualMost) {
  let least = options.integer("minimumFractionDigits", 0, 100);
  const most = options.integer("maximumFractionDigits", least ?? 0, 100, Math.max(usualMost, least ?? 0));
  least ??= Math.min(usualLeast, most);
  return { minimumFractionDigits: least, maximumFractionDigits: most };
}

function significantDigits(options) {
  const least = options.integer("minimumSignificantDigits", 1, 21, 1);
  const most = options.integer("maximumSignificantDigits", least, 21, 21);
  return { minimumSignificantDigits: least, maximumSignificantDigits: most };
}

// Returns {digits, rounding}, the two runs of properties that resolvedOptions() lists.
function readDigits(options, usualLeast, usualMost, compact) {
  const minimumIntegerDigits = options.integer("minimumIntegerDigits", 1, 21, 1);
  const roundingIncrement = options.integer("roundingIncrement", 1, 5000, 1);
  const rounding = {
    roundingIncrement: options.check("roundingIncrement", roundingIncrement, INCREMENTS),
    roundingMode: options.choice("roundingMode", Object.keys(ROUNDING_MODES), "halfExpand"),
    roundingPriority: options.choice("roundingPriority", ["auto", "morePrecision", "lessPrecision"], "auto"),
    trailingZeroDisplay: options.choice("trailingZeroDisplay", ["auto", "stripIfInteger"], "auto"),
  };
  const asksFor = (kind) => ["minimum", "maximum"].some((end) => options.values[end + kind] !== undefined);
  const fraction = () => fractionDigits(options, usualLeast, roundingIncrement > 1 ? usualLeast : usualMost);

  let digits;
  if (rounding.roundingPriority !== "auto") {
    digits = { ...fraction(), ...significantDigits(options) };
  } else if (asksFor("SignificantDigits")) {
    digits = significantDigits(options);
  } else if (asksFor("FractionDigits") || !compact) {
    digits = fraction();
  } else {
    rounding.roundingPriority = "morePrecision";
    digits = {
      minimumFractionDigits: 0,
      maximumFractionDigits: 0,
      minimumSignificantDigits: 1,
      maximumSignificantDigits: 2,
    };
  }

  if (roundingIncrement > 1 && digits.maximumSignificantDigits !== undefined) {
    throw new TypeError("roundingIncrement cannot be used with significant digits");
  }
  if (roundingIncrement > 1 && digits.minimumFractionDigits !== digits.maximumFractionDigits) {
    throw new RangeError("roundingIncrement needs equal minimumFractionDigits and maximumFractionDigits");
  }
  return { digits: { minimumIntegerDigits, ...digits }, rounding };
}

function precision(digits, { roundingIncrement, roundingPriority }) {
  const places = digits.maximumFractionDigits;
  if (roundingIncrement > 1) {
    const numeral = `${roundingIncrement}`.padStart(places + 1, "0");
    return `precision-increment/${places ? `${numeral.slice(0, -places)}.${numeral.slice(-places)}` : numeral}`;
  }
  const fraction = `.${"0".repeat(digits.minimumFractionDigits).padEnd(places, "#")}`;
  const significant = "@"
    .repeat(digits.minimumSignificantDigits)
    .padEnd(digits.maximumSignificantDigits, "#");
  if (roundingPriority === "auto") return significant || fraction;
  return `${fraction}/${significant}${roundingPriority === "morePrecision" ? "r" : "s"}`;
}

function digitsSkeleton({ digits, rounding }) {
  return [
    precision(digits, rounding) + (rounding.trailingZeroDisplay === "auto" ? "" : "/w"),
    `rounding-mode-${ROUNDING_MODES[rounding.roundingMode]}`,
    `integer-width/*${"0".repeat(digits.minimumIntegerDigits)}`,
  ].join(" ");
}

module.exports = { DIGIT_OPTIONS, readDigits, digitsSkeleton };
