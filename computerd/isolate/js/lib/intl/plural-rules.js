// Intl.PluralRules.

const { unsupported } = require("errors");
const { DIGIT_OPTIONS, digitsSkeleton, readDigits } = require("intl/digits");
const { Options, listAsJson, remembered } = require("intl/options");
const { expectRange } = require("intl/parts");
const { service } = require("intl/service");
const { ResolvedLocale } = require("intl/tags");

const pluralRulesFor = remembered(
  ["localeMatcher", "type", "notation", ...DIGIT_OPTIONS],
  (locales, given) => {
    const options = new Options("PluralRules", given);
    const { tag } = new ResolvedLocale(locales, options);
    const type = options.choice("type", ["cardinal", "ordinal"], "cardinal");
    const notation = options.string("notation") ?? "standard";
    if (notation !== "standard") throw unsupported(`The Intl.PluralRules notation "${notation}"`);
    const precision = readDigits(options, 0, 3, false);
    return {
      rules: listAsJson([tag, type === "ordinal"]),
      spec: listAsJson([tag, digitsSkeleton(precision)]),
      locale: tag,
      type,
      precision,
    };
  },
);

class PluralRules {
  #state;

  constructor(locales = undefined, options = undefined) {
    this.#state = pluralRulesFor(locales, options);
  }

  select(value) {
    return host.native("intl.number.plural", this.#state.rules, this.#state.spec, +value);
  }

  selectRange(start, end) {
    expectRange(start, end);
    const ends = [+start, +end];
    if (ends.some(Number.isNaN)) throw new RangeError("A range cannot start or end at NaN");
    return host.native("intl.number.plural_of_range", this.#state.rules, this.#state.spec, ...ends);
  }

  resolvedOptions() {
    const { rules, locale, type, precision } = this.#state;
    const pluralCategories = host.native("intl.number.plural_categories", rules);
    return { locale, type, ...precision.digits, pluralCategories, ...precision.rounding };
  }
}

module.exports = { PluralRules: service(PluralRules) };
