// process.env. It starts empty, holds only text, and TZ in it is the session's time zone.

const { defineProperty, deleteProperty } = Reflect;

function store(variables, name, value) {
  const text = `${value}`;
  if (!defineProperty(variables, name, { value: text, writable: true, enumerable: true, configurable: true })) {
    return false;
  }
  if (name === "TZ") require("time-zone").setZone(text);
  return true;
}

const traps = {
  __proto__: null,
  // An assignment comes here too.
  defineProperty(variables, name, descriptor) {
    if ("value" in descriptor) return store(variables, name, descriptor.value);
    return defineProperty(variables, name, descriptor);
  },
  deleteProperty(variables, name) {
    if (name === "TZ") require("time-zone").setZone();
    return deleteProperty(variables, name);
  },
};

module.exports = new Proxy({}, traps);
