// Language tags: syntax, canonical form, and the choice of a locale from those requested.

const { unsupported } = require("errors");

const DEFAULT_LOCALE = "en-US";
const MAX_TAG_LENGTH = 1000;

const SUBTAGS = {
  language: "[a-z]{2,3}|[a-z]{5,8}",
  script: "[a-z]{4}",
  region: "[a-z]{2}|\\d{3}",
  type: "[a-z\\d]{3,8}(?:-[a-z\\d]{3,8})*",
};
const TAG = new RegExp(
  `^(?<language>${SUBTAGS.language})(?:-(?<script>${SUBTAGS.script}))?(?:-(?<region>${SUBTAGS.region}))?` +
    "(?<variants>(?:-(?:[a-z\\d]{5,8}|\\d[a-z\\d]{3}))*)" +
    "(?<extensions>(?:-[a-wyz\\d](?:-[a-z\\d]{2,8})+)*)(?<privateUse>-x(?:-[a-z\\d]{1,8})+)?$",
  "i",
);
const UNICODE_EXTENSION = /-u(?:-[a-z\d]{2,8})+/;

// The tag of each Intl.Locale.
const localeTags = new WeakMap();

const isSubtag = (kind, text) => new RegExp(`^(?:${SUBTAGS[kind]})$`, "i").test(text);
const repeats = (items) => new Set(items).size < items.length;

// The pieces of a well-formed tag; `variants`, `extensions` and `privateUse` keep their leading hyphen.
function parseTag(tag) {
  const pieces = tag.length <= MAX_TAG_LENGTH ? TAG.exec(tag)?.groups : undefined;
  const singletons = pieces?.extensions.toLowerCase().match(/-.(?=-)/g) ?? [];
  if (!pieces || repeats(pieces.variants.toLowerCase().split("-")) || repeats(singletons)) {
    throw new RangeError(`Incorrect locale information provided: ${JSON.stringify(tag.slice(0, 100))}`);
  }
  return pieces;
}

const baseName = ({ language, script, region, variants }) =>
  [language, script, region].filter(Boolean).join("-") + variants;

function keywordsOf({ extensions }) {
  const keywords = {};
  const extension = UNICODE_EXTENSION.exec(extensions)?.[0] ?? "";
  for (const [, key, type] of extension.matchAll(/-([a-z\d]{2})\b((?:-[a-z\d]{3,8})*)/g)) {
    keywords[key] ??= type.slice(1) || "true";
  }
  return keywords;
}

function unicodeExtension(keywords) {
  const present = Object.keys(keywords).filter((key) => keywords[key] !== undefined);
  const text = present.sort().map((key) => (keywords[key] === "true" ? key : `${key}-${keywords[key]}`));
  return text.length > 0 ? `-u-${text.join("-")}` : "";
}

function canonicalTag(tag) {
  parseTag(tag);
  return host.native("intl.locales.canonical", tag);
}

function canonicalLocales(locales) {
  if (locales === undefined) return [];
  if (locales === null) throw new TypeError("Incorrect locale information provided: null");
  const list = typeof locales === "string" || localeTags.has(locales) ? [locales] : locales;
  const tags = new Set();
  Array.prototype.forEach.call(list, (item) => {
    if (typeof item !== "string" && Object(item) !== item) {
      throw new TypeError("Language ID should be string or object.");
    }
    tags.add(localeTags.get(item) ?? canonicalTag(`${item}`));
  });
  return [...tags];
}

const bestAvailable = (service, tag) =>
  host.native("intl.locales.best_available", baseName(parseTag(tag)), service === "Collator");

// The locale that serves a request, and the -u- keywords that came with it.
class ResolvedLocale {
  #requested = {};
  #kept = {};

  constructor(locales, options) {
    const tags = canonicalLocales(locales);
    options.choice("localeMatcher", ["lookup", "best fit"]);
    const tag = tags.find((candidate) => bestAvailable(options.service, candidate) !== null);
    this.base = tag === undefined ? DEFAULT_LOCALE : bestAvailable(options.service, tag);
    if (tag !== undefined) this.#requested = keywordsOf(parseTag(tag));
  }

  // An option overrides the tag's keyword. Undefined if neither is accepted.
  keyword(key, option, accepts) {
    const fromTag = this.#requested[key];
    const value = [option, fromTag].find((candidate) => candidate !== undefined && accepts(candidate));
    if (value === fromTag) this.#kept[key] = value;
    return value;
  }

  // Like keyword(), but to ignore a calendar or digits that were asked for would give wrong output.
  #required(key, name, options, list) {
    const option = typeOption(options, name);
    const canonical = option && keywordsOf(parseTag(canonicalTag(`und-u-${key}-${option}`)))[key];
    return this.keyword(key, canonical, (value) => {
      if (host.native(list).includes(value)) return true;
      throw unsupported(`The Intl ${name} "${value}"`);
    });
  }

  calendar(options) {
    return this.#required("ca", "calendar", options, "intl.locales.calendars");
  }

  numberingSystem(options) {
    return (
      this.#required("nu", "numberingSystem", options, "intl.locales.numbering_systems") ??
      host.native("intl.locales.default_numbering_system", this.base)
    );
  }

  // What resolvedOptions() reports.
  get tag() {
    return this.with(this.#kept);
  }

  with(keywords) {
    return this.base + unicodeExtension(keywords);
  }
}

// An option that stands for the value of a -u- keyword.
function typeOption(options, name) {
  const value = options.string(name);
  if (value !== undefined && !isSubtag("type", value)) throw new RangeError(`Invalid ${name} : ${value}`);
  return value?.toLowerCase();
}

module.exports = {
  UNICODE_EXTENSION,
  ResolvedLocale,
  baseName,
  bestAvailable,
  canonicalLocales,
  canonicalTag,
  isSubtag,
  keywordsOf,
  localeTags,
  parseTag,
  typeOption,
  unicodeExtension,
};
