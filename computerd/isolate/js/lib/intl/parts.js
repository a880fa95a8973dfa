// Builds formatToParts results from a text and its [type, start, end] spans.

const isSide = ([type]) => type === "startRange" || type === "endRange";

// For each code unit, the narrowest span that covers it.
function innermost(length, spans) {
  const owners = new Array(length).fill(undefined);
  for (const span of spans.toSorted((a, b) => b[2] - b[1] - (a[2] - a[1]))) {
    owners.fill(span, span[1], span[2]);
  }
  return owners;
}

// Each part also has a `source`, which says what end of a range it belongs to.
function toRangeParts([text, spans]) {
  const fields = innermost(
    text.length,
    spans.filter((span) => !isSide(span)),
  );
  const sides = innermost(text.length, spans.filter(isSide));
  const parts = [];
  for (let start = 0, end = 1; end <= text.length; end++) {
    if (end < text.length && fields[end] === fields[start] && sides[end] === sides[start]) continue;
    const type = fields[start]?.[0] ?? "literal";
    parts.push({ type, value: text.slice(start, end), source: sides[start]?.[0] ?? "shared" });
    start = end;
  }
  return parts;
}

const toParts = (formatted) => toRangeParts(formatted).map(({ type, value }) => ({ type, value }));

function expectRange(start, end) {
  if (start === undefined || end === undefined) throw new TypeError("A range needs a start and an end");
}

module.exports = { toParts, toRangeParts, isSide, expectRange };
