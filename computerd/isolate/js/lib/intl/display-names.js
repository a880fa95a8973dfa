// Intl.DisplayNames.

const { Options, listAsJson, withoutUndefined } = require("intl/options");
const { service } = require("intl/service");
const { ResolvedLocale, canonicalTag, isSubtag, parseTag } = require("intl/tags");

// The values are those of ICU's UDateTimePatternField.
const DATE_FIELDS = {
  era: 0,
  year: 1,
  quarter: 2,
  month: 3,
  weekOfYear: 4,
  weekday: 6,
  day: 9,
  dayPeriod: 10,
  hour: 11,
  minute: 12,
  second: 13,
  timeZoneName: 15,
};

// For each type, the canonical form of a code, or false if it is malformed.
const CANONICAL_CODE = {
  language(code) {
    const { extensions, privateUse } = parseTag(code);
    return !extensions && !privateUse && canonicalTag(code);
  },
  region: (code) => isSubtag("region", code) && code.toUpperCase(),
  script: (code) => isSubtag("script", code) && code[0].toUpperCase() + code.slice(1).toLowerCase(),
  currency: (code) => /^[a-z]{3}$/i.test(code) && code.toUpperCase(),
  calendar: (code) => isSubtag("type", code) && code.toLowerCase(),
  dateTimeField: (code) => Object.hasOwn(DATE_FIELDS, code) && code,
};

class DisplayNames {
  #resolved;

  constructor(locales, given) {
    const options = Options.strict("DisplayNames", given);
    const locale = new ResolvedLocale(locales, options).tag;
    const style = options.choice("style", ["long", "short", "narrow"], "long");
    const type = options.choice("type", Object.keys(CANONICAL_CODE));
    if (type === undefined) throw new TypeError("Intl.DisplayNames needs the option type");
    const fallback = options.choice("fallback", ["code", "none"], "code");
    const display = options.choice("languageDisplay", ["dialect", "standard"], "dialect");
    this.#resolved = {
      locale,
      style,
      type,
      fallback,
      languageDisplay: type === "language" ? display : undefined,
    };
  }

  of(code) {
    const { type, fallback } = this.#resolved;
    const canonical = CANONICAL_CODE[type](`${code}`);
    if (!canonical) throw new RangeError(`Invalid ${type} code : ${code}`);
    return this.#name(canonical) ?? (fallback === "code" ? canonical : undefined);
  }

  #name(code) {
    const { locale, style, type, languageDisplay } = this.#resolved;
    if (type === "currency") return host.native("intl.names.currency", locale, code);
    if (type === "dateTimeField")
      return host.native("intl.names.date_field", locale, style, DATE_FIELDS[code]);
    return host.native(
      "intl.names.subtag",
      listAsJson([locale, style, languageDisplay === "dialect"]),
      type,
      code,
    );
  }

  resolvedOptions() {
    return withoutUndefined(this.#resolved);
  }
}

module.exports = { DisplayNames: service(DisplayNames) };
