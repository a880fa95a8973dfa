// Sorting with a comparator, in V8's order.
//
// Any stable algorithm would do for a consistent comparator. But `a < b ? -1 : 1` never says "equal", and
// `a.x - b.x` may say NaN: with those the order depends on which pairs are compared. So V8's algorithms are
// here. The engine's own is several times quicker, so a long list tries that first, and its result is checked.
// A long list whose comparator calls `localeCompare` or a collator has a quicker way still, in sort/collated.js.

const { countCollations, watch } = require("sort/watch");
const { timsort } = require("sort/timsort");
const { isConsistent } = require("sort/verify");
const { engineSort, engineSortTyped } = require("core/corrections");

const uncurried = (method) => Function.prototype.call.bind(method);
const TypedPrototype = Reflect.getPrototypeOf(Uint8Array.prototype);
const sortArray = uncurried(engineSort);
const sortTypedArray = uncurried(engineSortTyped);
const copyArray = uncurried(Array.prototype.toSpliced);
const includes = uncurried(Array.prototype.includes);
const reverse = uncurried(TypedPrototype.reverse);
const toReversed = uncurried(TypedPrototype.toReversed);
const sourceOf = uncurried(Function.prototype.toString);
const { isArray } = Array;
const { ceil, min, max, sqrt, trunc } = Math;
const { MAX_SAFE_INTEGER } = Number;

const LONG = 200;
const MIN_COLLATIONS = 4;
const COLLATING_CALL = /localeCompare|\.compare\(/;

// Unlike `slice`, this makes no instance of a subclass.
const copyTyped = (list) => reverse(toReversed(list));

// A shuffle takes no arguments, and each extra call of it would use up a random number.
const mayTryEngine = (items, compare) => items.length >= LONG && compare.length > 0;

// Timsort is quicker for a list that is largely in order, or in reverse order.
function startsInOrder(items, compare) {
  let falls = 0;
  for (let i = 1; i <= 16; i++) if (compare(items[i], items[i - 1]) < 0) falls++;
  return falls === 0 || falls === 16;
}

const suitsEngine = (items, compare) => mayTryEngine(items, compare) && !startsInOrder(items, compare);

function sortedByComparing(items, compare, triesEngine = suitsEngine(items, compare)) {
  if (triesEngine) {
    const attempt = sortArray(copyArray(items), compare);
    if (isConsistent(attempt, compare)) return attempt;
  }
  timsort(items, compare);
  return items;
}

// A comparator may collate only to break ties. If that will be often, a sample of 4√n items has several ties.
function collatesTies(items, compare) {
  if (!COLLATING_CALL.test(sourceOf(compare))) return false;
  const sample = [];
  for (let i = 0, step = ceil(sqrt(items.length) / 4); i < items.length; i += step) sample[sample.length] = items[i];
  return countCollations(() => sortedByComparing(sample, compare)) >= MIN_COLLATIONS;
}

// `items` is a copy that may be changed, and holds no undefined.
function sorted(items, compare) {
  if (!mayTryEngine(items, compare)) return sortedByComparing(items, compare, false);
  const { keysMade } = watch;
  let isInOrder;
  const collations = countCollations(() => (isInOrder = startsInOrder(items, compare)));
  // A list that is sorted again after each push needs few comparisons, and the collator still has its keys.
  const isSortedAgain = isInOrder && watch.keysMade === keysMade;
  if (!isSortedAgain && (collations >= MIN_COLLATIONS || collatesTies(items, compare))) {
    const ranked = require("sort/collated").sortedByRank(items, compare, sortedByComparing);
    if (ranked !== undefined) return ranked;
  }
  return sortedByComparing(items, compare, !isInOrder);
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
