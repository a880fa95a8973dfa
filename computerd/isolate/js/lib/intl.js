// The Intl namespace. Each constructor loads on first use.

const CONSTRUCTORS = {
  Collator: "intl/collator",
  DateTimeFormat: "intl/date-time-format",
  DisplayNames: "intl/display-names",
  ListFormat: "intl/list-format",
  Locale: "intl/locale",
  NumberFormat: "intl/number-format",
  PluralRules: "intl/plural-rules",
  RelativeTimeFormat: "intl/relative-time-format",
  Segmenter: "intl/segmenter",
};

const SUPPORTED_VALUES = {
  calendar: () => host.native("intl.locales.calendars"),
  collation: () => host.native("intl.locales.collations"),
  currency: () => host.native("intl.names.currencies"),
  numberingSystem: () => host.native("intl.locales.numbering_systems"),
  timeZone: () => host.native("intl.date.zone_names"),
  unit: () => [...require("intl/number-format").UNITS],
};

const Intl = {
  getCanonicalLocales(locales) {
    return require("intl/tags").canonicalLocales(locales);
  },

  supportedValuesOf(key) {
    key = `${key}`;
    if (!Object.hasOwn(SUPPORTED_VALUES, key)) throw new RangeError(`Invalid key : ${key}`);
    return SUPPORTED_VALUES[key]();
  },
};

for (const name of Object.keys(Intl)) Object.defineProperty(Intl, name, { enumerable: false });
for (const [name, library] of Object.entries(CONSTRUCTORS)) {
  Object.defineProperty(Intl, name, {
    get: () => require(library)[name],
    set(value) {
      Object.defineProperty(Intl, name, { value, writable: true });
    },
    configurable: true,
  });
}
Object.defineProperty(Intl, Symbol.toStringTag, { value: "Intl", configurable: true });

module.exports = Intl;
