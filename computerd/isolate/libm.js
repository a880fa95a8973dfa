// What the C library's functions give on fixed inputs, as bytes. Cells record a digest of this, so a
// change here would make every host look like another.
(() => {
  const COUNT = 16384;
  const SCALES = [1, 2, 4, 8, 16, 64, 512, 0.125];
  let seed = 1;
  const fractions = new Float64Array(COUNT).map(() => (seed = (seed * 48271) % 2147483647) / 2147483647);
  const positive = fractions.map((x, i) => x * SCALES[i & 7]);
  const overOne = positive.map((x) => x + 1);
  const exponents = fractions.toReversed().map((x) => x * 20 - 10);
  const unary = (inputs, names) => names.split(" ").map((name) => inputs.map(Math[name]));
  const binary = (name) => positive.map((x, i) => Math[name](x, exponents[i]));
  return [
    ...unary(fractions, "acos asin atanh"),
    ...unary(overOne, "acosh"),
    ...unary(positive, "asinh atan cbrt cos cosh exp expm1 log log10 log1p log2 sin sinh tan tanh"),
    ...["atan2", "hypot", "pow"].map(binary),
  ].map((results) => new Uint8Array(results.buffer));
})();
