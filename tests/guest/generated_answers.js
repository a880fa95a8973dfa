// Seeded cases for test_answers.py, which runs each function here and in Node. Each gives a list.
(() => {
  let seed = 7;
  const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
  const pick = (choices) => choices[below(choices.length)];
  const two = (n) => String(n).padStart(2, "0");
  const many = (length, make) => Array.from({ length }, (_, i) => make(i));

  const PIECES = [
    ..."2023 11 20 1 05 00 0 24 31 32 60 99 123 0300 000000 012024 0123456789 GMT UTC EST pdt am PM".split(" "),
    ...["Nov", "march", "Mon", "foo", "(x)", ..."---:::.+/   ,TtZz()\t\u00a0\u202f\u2028é_\0"],
  ];
  const year = () => pick("2023 1999 0099 0001 1969 275760 +002023 -000001 -000000 23 75 10000 1883".split(" "));
  const month = () => pick([two(1 + below(12)), two(1 + below(12)), 1 + below(12), "13", "00"]);
  const day = () => pick([two(1 + below(31)), two(1 + below(28)), 1 + below(31), "32", "00"]);
  const name = () => pick(["Jan", "feb", "MARCH", "Sept", "Nov.", "December"]);
  const date = () =>
    pick([
      ...many(3, () => `2023-${two(1 + below(12))}-${two(1 + below(31))}`),
      ...many(2, () => [year(), month(), day()].slice(0, 1 + below(4)).join(pick("-/."))),
      [month(), day(), year()].join(pick("-/.")),
      `${name()} ${day()}${pick(["", `, ${year()}`])}`,
      pick(["", "Mon, "]) + [day(), name(), year()].join(pick(" -")),
    ]);
  const time = () =>
    `${pick([two(below(26)), two(below(24)), below(13)])}:${two(below(62))}` +
    pick(["", `:${two(below(62))}`, `:${two(below(60))}.${String(below(1e9)).slice(below(9))}`, ":00,5"]) +
    pick(["", "", "", "", " PM", "am"]);
  const offset = () => pick([two(below(25)), `${two(below(25))}${pick([":", ""])}${two(below(61))}`, below(10)]);
  const zone = () =>
    pick(["", "", "", " ", " GMT", " UTC", "Z", " EST", " CET"]) +
    pick(["", pick("+-") + offset()]) +
    pick(["", "", "", "", " (CET)", " "]);

  function spelling(i) {
    if (i % 4 === 0) return many(1 + below(9), () => pick(PIECES)).join("");
    const text = date() + (below(6) ? pick(["T", "T", " ", " ", " ", ", ", "t", " at "]) + time() + zone() : "");
    const at = below(text.length + 1);
    return i % 5 ? text : text.slice(0, at) + pick(PIECES) + text.slice(at + below(2));
  }

  const COMPARATORS = [
    (a, b) => a - b,
    (a, b) => (a < b ? -1 : 1),
    (a, b) => (a > b ? 1 : -1),
    (a, b) => (a < b ? -1 : 0),
    (a, b) => (a > b ? 1 : 0),
    (a, b) => a > b,
    (a, b) => (a % 7 ? a - b : NaN),
    (a, b) => (a === 3 || b === 3 ? 0 : a - b),
  ];
  const SHAPES = [() => below(5), () => below(1e4), (i) => (i % 97) + below(3), (i) => (below(50) ? -i >> 2 : i)];
  const digest = (list) => list.reduce((sum, item) => (sum * 31 + item) | 0, 0);

  const FIELDS = ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"];
  function aroundChanges() {
    const times = [];
    for (let t = Date.UTC(2011, 0); t < Date.UTC(2012, 1); t += 864e5) {
      if (new Date(t).getTimezoneOffset() === new Date(t + 864e5).getTimezoneOffset()) continue;
      times.push(...many(25, (hour) => t + hour * 36e5 - (hour % 2)));
    }
    return times;
  }

  function localFacts(t) {
    const at = new Date(t);
    const fields = FIELDS.map((field) => at[`get${field}`]());
    const set = FIELDS.map((field, i) => new Date(t)[`set${field}`](i ? fields[i] + 1 : 2020));
    const made = [new Date(...fields), new Date(...fields.slice(0, 3), 2, 30), new Date(at.toJSON()?.slice(0, 19))];
    const texts = [t >= 0 ? String(at) : at.toDateString(), at.toLocaleString()];
    return [t, fields, at.getDay(), at.getYear(), at.getTimezoneOffset(), set, made.map(Number), texts];
  }

  return {
    dates: () =>
      ["UTC", "America/New_York"].flatMap((each) => {
        process.env.TZ = each;
        return many(3000, spelling).map((text) => [each, text, Date.parse(text), +new Date([text])]);
      }),

    sorts: () =>
      [0, 1, 2, 7, 63, 64, 129, 255, 700].flatMap((length) =>
        SHAPES.flatMap((shape) =>
          COMPARATORS.map((compare) => {
            const keys = many(length, shape);
            const byKey = (a, b) => compare(keys[a], keys[b]);
            const lists = [[...keys.keys()].sort(byKey), [...keys.keys()].toSorted(() => below(3) - 1)];
            return [length, `${compare}`, ...[...lists, Int32Array.from(keys.keys()).sort(byKey)].map(digest)];
          }),
        ),
      ),

    zones: () =>
      ["America/Sao_Paulo", "Europe/Dublin", "Australia/Lord_Howe", "Pacific/Apia", ":Asia/Kolkata", "UTC+3"].flatMap(
        (each) => {
          process.env.TZ = each;
          const times = [0, -4e12, NaN, ...many(5, () => below(1.7e9) * 1000), ...aroundChanges()];
          return times.map((t) => [each, ...localFacts(t)]);
        },
      ),

    roots: () => [
      ...many(500, (n) => [Math.cbrt(n ** 3), Math.cbrt(-(n ** 3) / 8)]),
      ...[2 ** -1074, 2 ** 1023, 1e300, 0.001, Infinity, NaN, "8"].map(Math.cbrt),
      ...many(300, (n) => Math.hypot(...many(n % 20, () => below(2000) / 8 - 100))),
      [Math.hypot(...Array(100).fill(1)), `${Math.hypot(NaN, Infinity)}`, `${Math.hypot(0, NaN)}`],
    ],
  };
})();
