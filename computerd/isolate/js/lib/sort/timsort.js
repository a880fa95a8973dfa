// Timsort, asking a comparator the questions that V8 asks, in the same order. Each is whether a later item goes
// before an earlier one.

const uncurried = (method) => Function.prototype.call.bind(method);
const copyWithin = uncurried(Array.prototype.copyWithin);
const slice = uncurried(Array.prototype.slice);
const { ceil, min, max } = Math;

const MIN_MERGE = 64;
const GALLOP_WINS = 7;

// The end of the run that starts at `low`. A falling run is turned round.
function endOfRun(items, low, compare) {
  const { length } = items;
  if (low + 1 === length) return length;
  const falls = +compare(items[low + 1], items[low]) < 0;
  let end = low + 2;
  while (end < length && +compare(items[end], items[end - 1]) < 0 === falls) end++;
  for (let i = low, j = end - 1; falls && i < j; i++, j--) {
    const item = items[i];
    items[i] = items[j];
    items[j] = item;
  }
  return end;
}

// Extends the sorted part, from `low` to `next`, up to `end`.
function insert(items, low, next, end, compare) {
  for (; next < end; next++) {
    const item = items[next];
    let left = low;
    let right = next;
    while (left < right) {
      const middle = (left + right) >>> 1;
      if (+compare(item, items[middle]) < 0) right = middle;
      else left = middle + 1;
    }
    if (next - left > 4) copyWithin(items, left + 1, left, next);
    else for (let i = next; i > left; i--) items[i] = items[i - 1];
    items[left] = item;
  }
}

// The first place from `low` to `high` whose item goes after `key`. It is sought from `start`, in doubling steps.
function gallop(items, low, high, start, key, keyIsLater, compare) {
  const goesAfter = keyIsLater ? (at) => +compare(key, items[at]) < 0 : (at) => !(+compare(items[at], key) < 0);
  let step = 1;
  if (goesAfter(start)) {
    for (high = start; start - step >= low && goesAfter(start - step); step += step + 1) high = start - step;
    low = max(low, start - step + 1);
  } else {
    for (low = start + 1; start + step < high && !goesAfter(start + step); step += step + 1) low = start + step + 1;
    high = min(high, start + step);
  }
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (goesAfter(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Both merges take turns item by item, until one run has won `patience` times in a row. Then they gallop for
// as long as that pays. They return the patience for next time. It is known that the second run has the first
// item of all, and the first run the last.
function mergeUpwards(items, low, middle, high, patience, compare) {
  const first = slice(items, low, middle);
  const last = first.length - 1;
  let a = 0;
  let b = middle;
  let to = low;
  items[to++] = items[b++];
  merging: while (b < high && a < last) {
    for (let winsA = 0, winsB = 0; ; ) {
      if (+compare(items[b], first[a]) < 0) {
        items[to++] = items[b++];
        if (b === high) break merging;
        if (++winsB >= patience) break;
        winsA = 0;
      } else {
        items[to++] = first[a++];
        if (a === last) break merging;
        if (++winsA >= patience) break;
        winsB = 0;
      }
    }
    patience++;
    for (let wins = GALLOP_WINS; wins >= GALLOP_WINS; ) {
      patience = max(1, patience - 1);
      const endA = gallop(first, a, last + 1, a, items[b], true, compare);
      wins = endA - a;
      while (a < endA) items[to++] = first[a++];
      if (a >= last) break merging;
      items[to++] = items[b++];
      if (b === high) break merging;
      const endB = gallop(items, b, high, b, first[a], false, compare);
      wins = max(wins, endB - b);
      while (b < endB) items[to++] = items[b++];
      if (b === high) break merging;
      items[to++] = first[a++];
      if (a === last) break merging;
    }
    patience++;
  }
  while (b < high) items[to++] = items[b++];
  while (a <= last) items[to++] = first[a++];
  return patience;
}

function mergeDownwards(items, low, middle, high, patience, compare) {
  const second = slice(items, middle, high);
  let a = middle - 1;
  let b = second.length - 1;
  let to = high - 1;
  items[to--] = items[a--];
  merging: while (a >= low && b > 0) {
    for (let winsA = 0, winsB = 0; ; ) {
      if (+compare(second[b], items[a]) < 0) {
        items[to--] = items[a--];
        if (a < low) break merging;
        if (++winsA >= patience) break;
        winsB = 0;
      } else {
        items[to--] = second[b--];
        if (b === 0) break merging;
        if (++winsB >= patience) break;
        winsA = 0;
      }
    }
    patience++;
    for (let wins = GALLOP_WINS; wins >= GALLOP_WINS; ) {
      patience = max(1, patience - 1);
      const startA = gallop(items, low, a + 1, a, second[b], true, compare);
      wins = a + 1 - startA;
      while (a >= startA) items[to--] = items[a--];
      if (a < low) break merging;
      items[to--] = second[b--];
      if (b === 0) break merging;
      const startB = gallop(second, 0, b + 1, b, items[a], false, compare);
      wins = max(wins, b + 1 - startB);
      while (b >= startB) items[to--] = second[b--];
      if (b <= 0) break merging;
      items[to--] = items[a--];
      if (a < low) break merging;
    }
    patience++;
  }
  while (a >= low) items[to--] = items[a--];
  while (b >= 0) items[to--] = second[b--];
  return patience;
}

// Leaves out what is in place already at either end, and copies the shorter run.
function merge(items, low, middle, high, patience, compare) {
  low = gallop(items, low, middle, low, items[middle], true, compare);
  if (low === middle) return patience;
  high = gallop(items, middle, high, high - 1, items[middle - 1], false, compare);
  if (high === middle) return patience;
  return (middle - low <= high - middle ? mergeUpwards : mergeDownwards)(items, low, middle, high, patience, compare);
}

function timsort(items, compare) {
  const { length } = items;
  if (length < 2) return;
  if (length < MIN_MERGE) return insert(items, 0, endOfRun(items, 0, compare), length, compare);
  let scale = 1;
  while (length / scale >= MIN_MERGE) scale *= 2;
  const shortest = ceil(length / scale);

  const bounds = [0]; // run n lies between bounds n and n + 1
  const size = (n) => bounds[n + 1] - bounds[n];
  const outweighs = (n) => n < 0 || size(n) > size(n + 1) + size(n + 2);
  let patience = GALLOP_WINS;
  const smallerPair = (n) => (n > 0 && size(n - 1) < size(n + 1) ? n - 1 : n);
  function mergeAt(n) {
    patience = merge(items, bounds[n], bounds[n + 1], bounds[n + 2], patience, compare);
    copyWithin(bounds, n + 1, n + 2);
    bounds.length--;
  }

  for (let low = 0; low < length; ) {
    const sorted = endOfRun(items, low, compare);
    const end = max(sorted, min(low + shortest, length));
    insert(items, low, sorted, end, compare);
    bounds[bounds.length] = low = end;
    // Each run stays longer than the next two together, so merges are of like sizes.
    while (bounds.length > 2) {
      const n = bounds.length - 3;
      if (!outweighs(n - 1) || !outweighs(n - 2)) mergeAt(smallerPair(n));
      else if (size(n) <= size(n + 1)) mergeAt(n);
      else break;
    }
  }
  while (bounds.length > 2) mergeAt(smallerPair(bounds.length - 3));
}

module.exports = { timsort };
