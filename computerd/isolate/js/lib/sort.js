// Sorting with a comparator, in V8's order.
//
// Any stable algorithm would do for a consistent comparator. But `a < b ? -1 : 1` never says "equal", and
// `a.x - b.x` may say NaN: with those the order depends on which pairs are compared. So V8's algorithms are
// here. The engine's own is several times quicker, so a long list tries that first, and its result is checked.

const { timsort } = require("sort/timsort");
const { engineSort, engineSortTyped } = require("core/corrections");

const uncurried = (method) => Function.prototype.call.bind(method);
const TypedPrototype = Reflect.getPrototypeOf(Uint8Array.prototype);
const sortArray = uncurried(engineSort);
const sortTypedArray = uncurried(engineSortTyped);
const copyArray = uncurried(Array.prototype.toSpliced);
const includes = uncurried(Array.prototype.includes);
const reverse = uncurried(TypedPrototype.reverse);
const toReversed = uncurried(TypedPrototype.toReversed);
const { isArray } = Array;
const { min, max, trunc } = Math;
const { MAX_SAFE_INTEGER } = Number;

const LONG = 200;

// Unlike `slice`, this makes no instance of a subclass.
const copyTyped = (list) => reverse(toReversed(list));

// Whether neighbours get opposite answers when they change places, and no item is equal to everything, as one
// with a missing field is under `a.x < b.x ? -1 : a.x > b.x ? 1 : 0`.
function isConsistent(sorted, compare) {
  const { length, 0: first, [length - 1]: last } = sorted;
  const equalsBothEnds = (item) => compare(first, item) === 0 && compare(item, last) === 0;
  let previous = first;
  for (let i = 1, checked = -1; i < length; i++) {
    const item = sorted[i];
    const order = compare(previous, item);
    if (order < 0) {
      if (!(compare(item, previous) > 0)) return false;
    } else {
      if (order !== 0 || compare(item, previous) !== 0) return false;
      if ((checked < i - 1 && equalsBothEnds(previous)) || equalsBothEnds(item)) return false;
      checked = i;
    }
    previous = item;
  }
  return true;
}

// A shuffle takes no arguments, and each extra call of it would use up a random number.
const mayTryEngine = (items, compare) => items.length >= LONG && compare.length > 0;

// Timsort is quicker for a list that is largely in order, or in reverse order.
function startsInOrder(items, compare) {
  let falls = 0;
  for (let i = 1; i <= 16; i++) if (compare(items[i], items[i - 1]) < 0) falls++;
  return falls === 0 || falls === 16;
}

// `items` is ours, and holds no undefined.
function sorted(items, compare) {
  if (mayTryEngine(items, compare) && !startsInOrder(items, compare)) {
    const attempt = sortArray(copyArray(items), compare);
    if (isConsistent(attempt, compare)) return attempt;
  }
  timsort(items, compare);
  return items;
}

// Undefined is never compared: it goes last, and holes go after that.
function sortWithGaps(list, compare) {
  const length = min(max(trunc(list.length) || 0, 0), MAX_SAFE_INTEGER);
  let items = [];
  let end = 0;
  for (let i = 0; i < length; i++) {
    if (!(i in list)) continue;
    const item = list[i];
    if (item !== undefined) items[items.length] = item;
    end++;
  }
  items = sorted(items, compare);
  for (let i = 0; i < end; i++) list[i] = items[i];
  for (let i = end; i < length; i++) delete list[i];
  return list;
}

function sort(list, compare) {
  if (!isArray(list) || includes(list, undefined)) return sortWithGaps(Object(list), compare);
  if (list.length < 2) return list;
  const items = sorted(copyArray(list), compare);
  for (let i = 0, { length } = items; i < length; i++) list[i] = items[i];
  return list;
}

// `source` and `target` hold the same items at first.
function mergeSort(source, target, low, high, compare) {
  const middle = (low + high) >>> 1;
  if (middle - low > 1) mergeSort(target, source, low, middle, compare);
  if (high - middle > 1) mergeSort(target, source, middle, high, compare);
  let a = low;
  let b = middle;
  while (a < middle && b < high) target[low++] = +compare(source[a], source[b]) > 0 ? source[b++] : source[a++];
  while (a < middle) target[low++] = source[a++];
  while (b < high) target[low++] = source[b++];
}

function toSortedTyped(list, compare) {
  if (mayTryEngine(list, compare)) {
    const attempt = sortTypedArray(copyTyped(list), compare);
    if (isConsistent(attempt, compare)) return attempt;
  }
  const items = copyTyped(list);
  if (items.length > 1) mergeSort(copyTyped(list), items, 0, items.length, compare);
  return items;
}

function sortTyped(list, compare) {
  const items = toSortedTyped(list, compare);
  for (let i = 0, { length } = items; i < length; i++) list[i] = items[i];
  return list;
}

module.exports = { sort, toSorted: (list, compare) => sort(copyArray(list), compare), sortTyped, toSortedTyped };
