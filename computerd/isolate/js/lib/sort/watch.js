// Lets a sort see which texts its comparator gives to `localeCompare` or to an Intl.Collator.

const watch = { listener: undefined, keysMade: 0 }; // a key is made for each text that a collator has not cached
const collators = new WeakSet(); // their `compare` functions

// During `run`, collators first ask `listener(spec, left, right)`. It may return their answer, or undefined.
function watchingCollators(listener, run) {
  const outer = watch.listener;
  watch.listener = listener;
  try {
    return run();
  } finally {
    watch.listener = outer;
  }
}

function countCollations(run) {
  let count = 0;
  watchingCollators(() => void count++, run);
  return count;
}

module.exports = { collators, countCollations, watch, watchingCollators };
