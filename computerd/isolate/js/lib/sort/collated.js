// Sorts a long list whose comparator collates, as `(a, b) => a.name.localeCompare(b.name)` does.
//
// To ask ICU about each text is slow, and so is to call such a comparator n log n times. So the comparator is given
// each item paired with itself, which shows the item's texts. ICU ranks them all in one call, and the items are put
// in the order of their ranks. That order is only a guess, which the comparator must confirm. If it does not, the
// list is sorted as usual, and the ranks answer for the collator. The comparator never gets a false answer.
//
// A "position" is an item's index in the unsorted list.

const { listAsJson } = require("intl/options");
const { isConsistent } = require("sort/verify");
const { collators, watchingCollators } = require("sort/watch");

const { min } = Math;
const sourceOf = Function.prototype.call.bind(Function.prototype.toString);

const BATCH_TEXTS = 4096;
const MAX_COLUMNS = 4;
const MIN_RANKED_GROUP = 8;
// These bound the memory that ranking takes. Past them, the collator's own cache of keys serves.
const MAX_ITEMS = 2_000_000;
const MAX_CHARACTERS = 64_000_000;
const MAX_AVERAGE_CHARACTERS = 1000; // a key takes the whole text, where a comparison stops at the first difference

const DECLARED = /(?<=(?:const|let|var)\s+|,\s*)[\w$]+/g;
const CHANGED = /[\w$.]+(?:\[[^\]]*\])?(?=\s*(?:\+\+|--|[-+*|&?]*=[^=>]))|(?<=\+\+|--)[\w$.]+/g;
const CALLED = /[\w$]+(?=\s*(?:\?\.)?\()|[)\]](?=\s*(?:\?\.)?\()/g;
const HARMLESS = new Set([
  "if", "return", "localeCompare", "compare", "Collator", "String", "Number", "Date", "getTime", "sign",
  "toString", "toLowerCase", "toUpperCase", "toLocaleLowerCase", "toLocaleUpperCase", "normalize", "trim",
  "slice", "split", "at", "join", "replace", "replaceAll", "startsWith", "endsWith", "includes",
]);

// Some comparators note their ties, to find duplicates, and an item paired with itself would give them a false one.
// So this asks whether the source shows that it changes only its own variables, and calls only harmless functions.
function isPlain(compare) {
  if (collators.has(compare)) return true;
  const source = sourceOf(compare);
  if (source.includes("[native code]")) return false; // a bound function or a proxy
  const body = source.slice(source.indexOf("(") + 1); // so that its own name is not taken for a call
  const locals = new Set(source.match(DECLARED));
  const called = new Set((source.includes("=>") ? source : body).match(CALLED));
  return HARMLESS.isSupersetOf(called) && locals.isSupersetOf(new Set(source.match(CHANGED)));
}

// One {spec, texts} for each collation that the comparator makes of an item, such as its surname and then its name.
function readColumns(items, compare) {
  const columns = [];
  let position = 0;
  let level = 0;
  let room = min(MAX_CHARACTERS, MAX_AVERAGE_CHARACTERS * items.length);
  function note(spec, left, right) {
    if (left !== right || level === MAX_COLUMNS) return undefined;
    const column = (columns[level++] ??= { spec, texts: new Array(items.length).fill(""), ranks: undefined });
    if (column.spec === spec) column.texts[position] = left;
    room -= left.length;
    return 0;
  }
  try {
    watchingCollators(note, () => {
      for (const { length } = items; position < length && room >= 0; position++) {
        level = 0;
        compare(items[position], items[position]);
      }
    });
  } catch {
    return []; // It may refuse equal items. If the error has another cause, the usual sort meets it again.
  }
  return room >= 0 ? columns : [];
}

function rank({ spec, texts }) {
  const batches = []; // one large text would be copied several times on its way out
  for (let i = 0; i < texts.length; i += BATCH_TEXTS) batches.push(listAsJson(texts.slice(i, i + BATCH_TEXTS)));
  return new Int32Array(host.native("intl.collation.ranks", spec, ...batches).buffer);
}

// `direction` is 1 or -1. Positions of equal rank stay in order.
function byRank(positions, ranks, direction) {
  const { length } = positions;
  const scale = ranks.length;
  const keys = new Float64Array(length);
  for (let i = 0; i < length; i++) keys[i] = (scale + direction * ranks[positions[i]]) * scale + positions[i];
  keys.sort();
  const order = [];
  for (let i = 0; i < length; i++) order[i] = (keys[i] % scale) | 0;
  return order;
}

// Orders positions by the first column, and each group of ties by the other columns.
function guessOrder(positions, columns, compareAt, sort) {
  if (columns.length === 0 || positions.length < MIN_RANKED_GROUP) return sort(positions, compareAt);
  const [{ ranks }, ...others] = columns;
  const { length } = positions;
  let order = byRank(positions, ranks, 1);
  if (compareAt(order[0], order[length - 1]) > 0) order = byRank(positions, ranks, -1);
  for (let start = 0, end = 1; start < length; start = end++) {
    while (end < length && ranks[order[end]] === ranks[order[start]]) end++;
    if (end - start === 1) continue;
    const group = guessOrder(order.slice(start, end), others, compareAt, sort);
    for (let i = start; i < end; i++) order[i] = group[i - start];
  }
  return order;
}

// Undefined if the texts cannot be ranked. `sort(list, compare)` is the usual way to sort, and may change `list`.
function sortedByRank(items, compare, sort) {
  if (items.length > MAX_ITEMS || !isPlain(compare)) return undefined;
  const columns = readColumns(items, compare);
  if (columns.length === 0) return undefined;
  for (const column of columns) column.ranks = rank(column);

  let first = 0;
  let second = 0;
  const compareAt = (a, b) => compare(items[(first = a)], items[(second = b)]);
  // Each column answers for the texts of the two items that are being compared, or else asks the next column.
  const answerWith =
    (askNext, { spec: ranked, texts, ranks }) =>
    (spec, left, right) => {
      let order;
      if (spec !== ranked) return askNext(spec, left, right);
      if (left === texts[first] && right === texts[second]) order = ranks[first] - ranks[second];
      else if (left === texts[second] && right === texts[first]) order = ranks[second] - ranks[first];
      else return askNext(spec, left, right);
      return order < 0 ? -1 : order > 0 ? 1 : 0;
    };
  const answer = columns.reduceRight(answerWith, () => undefined);

  const order = watchingCollators(answer, () => {
    const positions = [];
    for (let i = 0; i < items.length; i++) positions[i] = i;
    const guess = guessOrder(positions, columns, compareAt, sort);
    return isConsistent(guess, compareAt, true) ? guess : sort(positions, compareAt);
  });
  for (let i = 0; i < order.length; i++) order[i] = items[order[i]];
  return order;
}

module.exports = { sortedByRank };
