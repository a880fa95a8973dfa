// What all the Intl constructors have in common.

const { Options } = require("intl/options");
const { bestAvailable, canonicalLocales } = require("intl/tags");

const defineHidden = (object, key, value) =>
  Object.defineProperty(object, key, { value, writable: true, configurable: true });

function service(Class, Constructor = Class) {
  const { name } = Class;
  Object.defineProperty(Class.prototype, Symbol.toStringTag, { value: `Intl.${name}`, configurable: true });
  return defineHidden(Constructor, "supportedLocalesOf", function supportedLocalesOf(locales, options) {
    new Options(name, options).choice("localeMatcher", ["lookup", "best fit"]);
    return canonicalLocales(locales).filter((tag) => bestAvailable(name, tag) !== null);
  });
}

// The three oldest constructors also work without `new`.
function callableService(Class) {
  const Constructor = function (...args) {
    return Reflect.construct(Class, args, new.target ?? Constructor);
  };
  Object.defineProperties(Constructor, {
    name: { value: Class.name },
    prototype: { value: Class.prototype, writable: false },
  });
  defineHidden(Class.prototype, "constructor", Constructor);
  return service(Class, Constructor);
}

module.exports = { service, callableService };
