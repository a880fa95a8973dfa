// Intl.RelativeTimeFormat.

const { Options, listAsJson, remembered } = require("intl/options");
const { toParts } = require("intl/parts");
const { service } = require("intl/service");
const { ResolvedLocale } = require("intl/tags");

const UNIT = /^(year|quarter|month|week|day|hour|minute|second)s?$/;

const formatFor = remembered(["localeMatcher", "numberingSystem", "style", "numeric"], (locales, given) => {
  const options = new Options("RelativeTimeFormat", given);
  const locale = new ResolvedLocale(locales, options);
  const numberingSystem = locale.numberingSystem(options);
  const style = options.choice("style", ["long", "short", "narrow"], "long");
  const numeric = options.choice("numeric", ["always", "auto"], "always");
  return {
    spec: listAsJson([locale.with({ nu: numberingSystem }), style]),
    resolved: { locale: locale.tag, style, numeric, numberingSystem },
  };
});

function singular(unit) {
  const match = UNIT.exec(unit);
  if (match === null) throw new RangeError(`Invalid unit argument for format() '${unit}'`);
  return match[1];
}

class RelativeTimeFormat {
  #format;

  constructor(locales = undefined, options = undefined) {
    this.#format = formatFor(locales, options);
  }

  format(value, unit) {
    return this.#write("intl.phrases.relative_text", +value, singular(unit));
  }

  formatToParts(value, unit) {
    unit = singular(unit);
    const parts = toParts(this.#write("intl.phrases.relative_parts", +value, unit));
    return parts.map((part) => (part.type === "literal" ? part : { ...part, unit }));
  }

  #write(native, amount, unit) {
    if (!Number.isFinite(amount)) throw new RangeError(`Invalid relative time value: ${amount}`);
    const { spec, resolved } = this.#format;
    return host.native(native, spec, amount, unit, resolved.numeric === "auto");
  }

  resolvedOptions() {
    return { ...this.#format.resolved };
  }
}

module.exports = { RelativeTimeFormat: service(RelativeTimeFormat) };
