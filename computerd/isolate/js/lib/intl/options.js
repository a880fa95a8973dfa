// Reads options as ECMA-402 does, and remembers what was built from them.

const MAX_REMEMBERED = 512;
const NONE = Object.freeze(Object.create(null));

class Options {
  constructor(service, options) {
    if (options === null) throw new TypeError(`Intl.${service} options must be an object, not null`);
    this.service = service;
    this.values = options === undefined ? NONE : Object(options);
  }

  // The newer constructors do not take a primitive for an empty object.
  static strict(service, options) {
    if (options !== undefined && Object(options) !== options) {
      throw new TypeError(`Intl.${service} options must be an object`);
    }
    return new Options(service, options);
  }

  boolean(name) {
    const value = this.values[name];
    return value === undefined ? undefined : Boolean(value);
  }

  string(name) {
    const value = this.values[name];
    return value === undefined ? undefined : `${value}`;
  }

  choice(name, allowed, fallback) {
    return this.check(name, this.string(name), allowed) ?? fallback;
  }

  check(name, value, allowed) {
    if (value === undefined || allowed.includes(value)) return value;
    throw new RangeError(`Value ${value} out of range for Intl.${this.service} options property ${name}`);
  }

  integer(name, least, most, fallback) {
    const value = this.values[name];
    if (value === undefined) return fallback;
    const number = +value;
    if (!(number >= least && number <= most)) throw new RangeError(`${name} value is out of range.`);
    return Math.floor(number);
  }
}

// Unlike `JSON.stringify`, it is not misled by a `toJSON` that some library has given to all arrays.
const listAsJson = (list) => JSON.stringify(Object.setPrototypeOf([...list], null));

function withoutUndefined(object) {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));
}

// Equal for equal arguments. Undefined if one is an object, which may read differently next time.
function cacheKey(locales, options, names) {
  if (Array.isArray(locales) && locales.every((tag) => typeof tag === "string")) {
    locales = listAsJson(locales);
  } else if (typeof locales === "string") {
    locales = `${locales.length}:${locales}`;
  } else if (locales !== undefined) {
    return undefined;
  }
  let key = locales ?? "";
  if (options === undefined) return key;
  if (options === null) return undefined;
  for (let i = 0; i < names.length; i++) {
    const value = options[names[i]];
    if (value === undefined) continue;
    if (typeof value === "string") key += `|${i}"${value.length}:${value}`;
    else if (typeof value === "number" || typeof value === "boolean") key += `|${i}=${value}`;
    else return undefined;
  }
  return key;
}

// Caches `build(locales, options)`, which must read no option but `names`.
function remembered(names, build) {
  const cache = new Map();
  return (locales, options) => {
    const key = cacheKey(locales, options, names);
    if (key === undefined) return build(locales, options);
    let built = cache.get(key);
    if (built === undefined) {
      built = build(locales, options);
      if (cache.size >= MAX_REMEMBERED) cache.clear();
      cache.set(key, built);
    }
    return built;
  };
}

module.exports = { Options, listAsJson, remembered, withoutUndefined };
