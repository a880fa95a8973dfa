// Checks a list that was sorted by another algorithm than V8's.

// Whether the list is in order, and the comparator so consistent that V8 would find the same order. Neighbours
// must get opposite answers when they change places. No item may be equal to everything, as one with a missing
// field is under `a.x < b.x ? -1 : a.x > b.x ? 1 : 0`. With `arePositions`, the items are indices into the unsorted
// list, and equal ones must also have kept their order.
function isConsistent(sorted, compare, arePositions = false) {
  const { length, 0: first, [length - 1]: last } = sorted;
  const areEqual = (a, b) => a === b || compare(a, b) === 0;
  const equalsBothEnds = (item) => areEqual(first, item) && areEqual(item, last);
  let previous = first;
  for (let i = 1, checked = -1; i < length; i++) {
    const item = sorted[i];
    const order = +compare(previous, item);
    if (order < 0) {
      if (!(compare(item, previous) > 0)) return false;
    } else {
      if (order !== 0 || compare(item, previous) !== 0 || (arePositions && previous > item)) return false;
      if ((checked < i - 1 && equalsBothEnds(previous)) || equalsBothEnds(item)) return false;
      checked = i;
    }
    previous = item;
  }
  return true;
}

module.exports = { isConsistent };
