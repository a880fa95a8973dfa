// One real call of each package. Its text is run as a cell and in Node, so it can use nothing else in this file.
module.exports = {
  lodash: async () => {
    const { default: _ } = await import("lodash");
    const rows = [
      { k: "a", n: 1 },
      { k: "b", n: 2 },
      { k: "a", n: 3 },
    ];
    const sums = _.mapValues(_.groupBy(rows, "k"), (group) => _.sumBy(group, "n"));
    return [
      sums,
      _.cloneDeep(rows),
      _.template("<% xs.forEach(x => { %><%- x %>,<% }) %>")({ xs: ["<a>", 2] }),
    ];
  },
  ramda: async () => {
    const R = await import("ramda");
    return R.pipe(
      R.filter((n) => n % 2),
      R.map(R.multiply(3)),
      R.splitEvery(2),
    )(R.range(0, 10));
  },
  immer: async () => {
    const { produce } = await import("immer");
    const base = { todo: [{ done: false }], other: {} };
    const next = produce(base, (draft) => void (draft.todo[0].done = true));
    return [base, next, base.other === next.other];
  },
  rxjs: async () => {
    const { interval, lastValueFrom, map, take, toArray } = await import("rxjs");
    return lastValueFrom(
      interval(1).pipe(
        take(3),
        map((n) => n * n),
        toArray(),
      ),
    );
  },
  "p-limit": async () => {
    const limit = (await import("p-limit")).default(2);
    const job = (n) => new Promise((resolve) => setTimeout(() => resolve([n, limit.activeCount <= 2]), 2));
    return Promise.all([1, 2, 3, 4].map((n) => limit(job, n)));
  },
  "date-fns": async () => {
    const { addDays, differenceInBusinessDays, format, parseISO } = await import("date-fns");
    const day = parseISO("2024-02-28");
    return [format(addDays(day, 2), "EEEE d MMMM yyyy"), differenceInBusinessDays(addDays(day, 30), day)];
  },
  dayjs: async () => {
    const dayjs = require("dayjs");
    dayjs.extend(require("dayjs/plugin/utc"));
    dayjs.extend(require("dayjs/plugin/timezone"));
    return dayjs.utc("2024-03-10 12:00").add(1, "month").tz("America/New_York").format();
  },
  moment: async () => {
    const { default: moment } = await import("moment");
    return [
      moment("31/01/2024", "DD/MM/YYYY").add(1, "month").format("LLLL"),
      moment.duration(9e7).humanize(),
    ];
  },
  luxon: async () => {
    const { DateTime } = await import("luxon");
    const time = DateTime.fromISO("2024-03-30T12:00", { zone: "Europe/Oslo" }).plus({ days: 1 });
    return [time.toISO(), time.setLocale("fr").toLocaleString(DateTime.DATE_HUGE)];
  },
  uuid: async () => {
    const { v4, v5, validate } = await import("uuid");
    return [validate(v4()), v5("example.com", v5.DNS)];
  },
  nanoid: async () => /^[\w-]{21}$/.test((await import("nanoid")).nanoid()),
  zod: async () => {
    const { z } = await import("zod");
    const Row = z.object({ mail: z.email(), n: z.coerce.number().int() });
    return [Row.parse({ mail: "a@b.co", n: "3" }), Row.safeParse({ mail: "x", n: 1.5 }).error.issues];
  },
  ajv: async () => {
    const { default: Ajv } = await import("ajv");
    const schema = {
      type: "object",
      properties: { n: { type: "integer", minimum: 1 } },
      required: ["n", "id"],
    };
    const validate = new Ajv({ allErrors: true }).compile(schema);
    return [validate({ n: 2, id: 1 }), validate({ n: 0 }), validate.errors];
  },
  joi: async () => {
    const { default: Joi } = await import("joi");
    const schema = Joi.object({ mail: Joi.string().email(), age: Joi.number().min(18) });
    return schema
      .validate({ mail: "a@b", age: "7" }, { abortEarly: false })
      .error.details.map((each) => each.message);
  },
  yup: async () => {
    const { number, object, string } = await import("yup");
    const schema = object({ name: string().required(), age: number().positive() });
    return schema.validate({ age: -1 }, { abortEarly: false }).catch((error) => error.errors);
  },
  validator: async () => {
    const { default: validator } = await import("validator");
    return [
      validator.isEmail("a@b.co"),
      validator.isURL("no url"),
      validator.normalizeEmail("A.b+c@GMail.com"),
    ];
  },
  mathjs: async () => {
    const math = await import("mathjs");
    return [
      `${math.evaluate("5 cm + 2 inch")}`,
      math.inv([
        [1, 2],
        [3, 4],
      ]),
      `${math.derivative("x^3", "x")}`,
    ];
  },
  "decimal.js": async () => {
    const { default: Decimal } = await import("decimal.js");
    return [new Decimal("0.1").plus("0.2"), new Decimal(2).sqrt(), new Decimal("1.005").toFixed(2)];
  },
  "big.js": async () => (await import("big.js")).default("19.99").times(3).div(7).toFixed(6),
  "simple-statistics": async () => {
    const { linearRegression, quantile, standardDeviation } = await import("simple-statistics");
    return [
      quantile([1, 5, 2, 9], 0.75),
      standardDeviation([2, 4, 4, 5]),
      linearRegression([
        [0, 1],
        [1, 3],
        [2, 4],
      ]),
    ];
  },
  d3: async () => {
    const d3 = await import("d3");
    const rows = d3.csvParse("k,n\na,1\nb,2\na,4", d3.autoType);
    const x = d3.scaleLinear([0, 4], [0, 100]);
    const line = d3.line(
      (row) => x(row.n),
      (_, i) => i,
    )(rows);
    return [
      d3.rollups(
        rows,
        (group) => d3.sum(group, (row) => row.n),
        (row) => row.k,
      ),
      line,
      d3.format(",.2f")(1e4),
    ];
  },
  arquero: async () => {
    const aq = await import("arquero");
    const table = aq.fromCSV("k,n\na,1\nb,2\na,4").derive({ twice: (d) => d.n * 2 });
    return table
      .groupby("k")
      .rollup({ sum: (d) => aq.op.sum(d.twice) })
      .orderby(aq.desc("sum"))
      .objects();
  },
  vega: async () => {
    const vega = await import("vega");
    const update = { x: { signal: "datum.n * 10" }, y: { value: 5 }, size: { field: "n" } };
    const marks = [{ type: "symbol", from: { data: "rows" }, encode: { update } }];
    const spec = { width: 50, height: 20, data: [{ name: "rows", values: [{ n: 1 }, { n: 3 }] }], marks };
    return new vega.View(vega.parse(spec), { renderer: "none" }).toSVG();
  },
  "vega-lite": async () => {
    const [vega, { compile }] = [await import("vega"), await import("vega-lite")];
    const encoding = { x: { field: "k", type: "nominal" }, y: { field: "n", aggregate: "sum" } };
    const { spec } = compile({
      data: {
        values: [
          { k: "a", n: 1 },
          { k: "b", n: 3 },
        ],
      },
      mark: "bar",
      encoding,
    });
    return new vega.View(vega.parse(spec), { renderer: "none" }).toSVG();
  },
  "@faker-js/faker": async () => {
    const { faker } = await import("@faker-js/faker");
    faker.seed(7);
    return [faker.person.fullName(), faker.internet.email(), faker.location.city(), faker.number.int(1000)];
  },
  "fuse.js": async () => {
    const { default: Fuse } = await import("fuse.js");
    return new Fuse([{ t: "Old Man's War" }, { t: "The Lock Artist" }], { keys: ["t"] }).search("lok artst");
  },
  "better-sqlite3": async () =>
    new (require("better-sqlite3"))(":memory:").prepare("select 1 + 1 as n").get(),
  "sql.js": async () => new (await require("sql.js")()).Database().exec("select 1 + 1 as n"),
  graphql: async () => {
    const { buildSchema, graphql } = await import("graphql");
    const schema = buildSchema("type Query { hi(name: String!): String }");
    return graphql({ schema, source: '{ hi(name: "Ann") }', rootValue: { hi: ({ name }) => `Hi ${name}` } });
  },
};
