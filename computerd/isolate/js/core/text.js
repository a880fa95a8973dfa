// Parts of strings that may be huge.
const { apply } = Reflect;
const { slice } = String.prototype;

const MAX_COPIED_LENGTH = 100_000;

// `text.slice(start, end)`. The engine keeps a sum of strings as its halves, and would first join all of it.
function sliceOf(text, start, end) {
  if (start <= 0 && end >= text.length) return text;
  if (end <= 0 || start >= text.length) return "";
  const halves = text.length > MAX_COPIED_LENGTH ? engine.halves(text) : null;
  if (halves === null) return apply(slice, text, [start < 0 ? 0 : start, end]);
  const middle = halves[0].length;
  return sliceOf(halves[0], start, end) + sliceOf(halves[1], start - middle, end - middle);
}

module.exports = { sliceOf };
