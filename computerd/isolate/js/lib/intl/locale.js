// Intl.Locale.

const { unsupported } = require("errors");
const { Options, withoutUndefined } = require("intl/options");
const tags = require("intl/tags");

const KEYWORDS = { calendar: "ca", collation: "co", hourCycle: "hc", caseFirst: "kf", numberingSystem: "nu" };
const LOCALE_INFO = [
  "calendars",
  "collations",
  "hourCycles",
  "numberingSystems",
  "textInfo",
  "timeZones",
];

function tagOf(locale) {
  const tag = tags.localeTags.get(locale);
  if (tag === undefined) throw new TypeError("The receiver is not an Intl.Locale");
  return tag;
}

const piecesOf = (locale) => tags.parseTag(tagOf(locale));

function applyOptions(tag, options) {
  const pieces = tags.parseTag(tag);
  for (const name of ["language", "script", "region"]) {
    const value = options.string(name);
    if (value !== undefined && !tags.isSubtag(name, value))
      throw new RangeError(`Invalid ${name} : ${value}`);
    pieces[name] = value ?? pieces[name];
  }
  for (const name of ["variants", "firstDayOfWeek"]) {
    if (options.values[name] !== undefined) throw unsupported(`The Intl.Locale option ${name}`);
  }
  const keywords = withoutUndefined({
    ca: tags.typeOption(options, "calendar"),
    co: tags.typeOption(options, "collation"),
    hc: options.choice("hourCycle", ["h11", "h12", "h23", "h24"]),
    kf: options.choice("caseFirst", ["upper", "lower", "false"]),
    kn: options.boolean("numeric")?.toString(),
    nu: tags.typeOption(options, "numberingSystem"),
  });
  if (Object.keys(keywords).length > 0) {
    const extension = tags.unicodeExtension({ ...tags.keywordsOf(pieces), ...keywords });
    pieces.extensions = pieces.extensions.replace(tags.UNICODE_EXTENSION, "") + extension;
  }
  return tags.canonicalTag(tags.baseName(pieces) + pieces.extensions + (pieces.privateUse ?? ""));
}

class Locale {
  constructor(tag, options = undefined) {
    if (typeof tag !== "string" && Object(tag) !== tag) {
      throw new TypeError("First argument to Intl.Locale constructor must be a string or Intl.Locale");
    }
    const [canonical] = tags.canonicalLocales([tag]);
    tags.localeTags.set(this, applyOptions(canonical, new Options("Locale", options)));
  }

  get baseName() {
    return tags.baseName(piecesOf(this));
  }

  get numeric() {
    return tags.keywordsOf(piecesOf(this)).kn === "true";
  }

  get weekInfo() {
    return host.native("intl.date.week_info", tagOf(this));
  }

  maximize() {
    return new Locale(host.native("intl.locales.maximize", tagOf(this)));
  }

  minimize() {
    return new Locale(host.native("intl.locales.minimize", tagOf(this)));
  }

  toString() {
    return tagOf(this);
  }
}

function defineGetter(name, read) {
  Object.defineProperty(Locale.prototype, name, {
    get() {
      return read(piecesOf(this));
    },
    configurable: true,
  });
}

for (const name of ["language", "script", "region"]) defineGetter(name, (pieces) => pieces[name]);
for (const [name, key] of Object.entries(KEYWORDS))
  defineGetter(name, (pieces) => tags.keywordsOf(pieces)[key]);
for (const name of LOCALE_INFO) {
  defineGetter(name, () => {
    throw unsupported(`Intl.Locale.prototype.${name}`);
  });
}
Object.defineProperty(Locale.prototype, Symbol.toStringTag, { value: "Intl.Locale", configurable: true });

module.exports = { Locale };
