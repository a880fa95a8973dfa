// What the C library's functions give on fixed inputs, as bytes. Cells record a digest of this, so a
// change here would make every host look like another.
(functionsByInputs) => {
  const COUNT = 16384;
  const SCALES = [1, 2, 4, 8, 16, 64, 512, 0.125];
  let seed = 1;
  const fractions = new Float64Array(COUNT).map(() => (seed = (seed * 48271) % 2147483647) / 2147483647);
  const positive = fractions.map((x, i) => x * SCALES[i & 7]);
  const overOne = positive.map((x) => x + 1);
  const exponents = fractions.toReversed().map((x) => x * 20 - 10);
  const unary = { fractions, overOne, positive };
  const results = (inputs, name) =>
    inputs === "pairs" ? positive.map((x, i) => Math[name](x, exponents[i])) : unary[inputs].map(Math[name]);
  return Object.entries(functionsByInputs).flatMap(([inputs, names]) =>
    names.split(" ").map((name) => new Uint8Array(results(inputs, name).buffer)),
  );
};
