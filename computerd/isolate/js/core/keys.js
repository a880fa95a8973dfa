// An object's keys, for those that may have millions.
const { getOwnPropertyNames, getOwnPropertySymbols, keys: enumerableNames } = Object;
const { apply, ownKeys } = Reflect;
const { propertyIsEnumerable } = Object.prototype;

function allKeys(object, symbols, hidden) {
  if (hidden) return symbols ? ownKeys(object) : getOwnPropertyNames(object);
  const keys = enumerableNames(object);
  const others = symbols ? getOwnPropertySymbols(object) : [];
  for (let i = 0; i < others.length; i++) {
    if (apply(propertyIsEnumerable, object, [others[i]])) keys[keys.length] = others[i];
  }
  return keys;
}

// {keys, omitted}: up to `limit` own keys, and how many more there are. Not for a proxy.
// `symbols` and `hidden`, which are those that are not enumerable, count only if asked for.
function firstKeys(object, limit, { symbols = false, hidden = false } = { __proto__: null }) {
  if (engine.mostKeys(object) <= limit) return { keys: allKeys(object, symbols, hidden), omitted: 0 };
  const found = engine.firstKeys(object, { limit, symbols, hidden });
  return { keys: found[0], omitted: found[1] - found[0].length };
}

module.exports = { firstKeys };
