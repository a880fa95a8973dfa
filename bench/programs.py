"""The JavaScript that computerd and its peers both run, and what it must return."""

from typing import NamedTuple


class Program(NamedTuple):
    setup: str  # not timed
    body: str  # a function's body; it may use `salt`, a number that is new for each sample
    result: int
    operations: int = 1  # the time is given for one of these


FS = 'import fs from "node:fs/promises";'
ECHO = 'import { echo } from "ws:echo";'

HOST_CALL = Program(
    ECHO,
    """
    let total = 0;
    for (let n = 0; n < 200; n++) total += await echo(n);
    return total;
    """,
    sum(range(200)),
    200,
)

HOST_CALL_PARALLEL = HOST_CALL._replace(
    body="""
    let total = 0;
    for (let next = 0; next < 200; ) {
      const calls = [];
      while (calls.length < 16 && next < 200) calls.push(echo(next++));
      for (const answer of await Promise.all(calls)) total += answer;
    }
    return total;
    """
)

# The salt is in every file and every page, so storage by content has nothing to skip.
FS_SMALL = Program(
    FS,
    """
    let intact = 0;
    for (let n = 0; n < 100; n++) {
      const name = `note${n}.txt`;
      const written = `${n} of ${salt}`.padEnd(1024, ".");
      await fs.writeFile(name, written);
      intact += (await fs.readFile(name, "utf8")) === written;
    }
    return intact;
    """,
    100,
    200,
)

WRITE_SYNC = Program(
    'import fs from "node:fs";',
    """
    const fd = fs.openSync("lines.txt", "w");
    for (let n = 0; n < 1e5; n++) fs.writeSync(fd, `line ${100000 + n}\\n`);
    fs.closeSync(fd);
    return fs.statSync("lines.txt").size;
    """,
    1_200_000,
)

FS_BYTES = Program(
    FS,
    """
    const words = new Uint32Array((900 * 1024) / 4).fill(0x5a5a5a5a);
    for (let page = 0; page < 225; page++) words[page * 1024] = salt * 256 + page;
    const written = new Uint8Array(words.buffer);
    await fs.writeFile("blob", written);
    const read = await fs.readFile("blob");
    return [1, 4097, 224 * 4096 + 1].every((at) => read[at] === written[at]) ? read.length : 0;
    """,
    900 * 1024,
)

# Indexing `data` flattens a rope, which would otherwise be timed.
CPU = {
    "cpu_json": Program(
        """
        var records = [];
        for (let id = 0; id < 20000; id++)
          records.push({ id, shop: `shop${id % 50}`, amount: id % 991, memo: `payment ${id}` });
        var data = JSON.stringify(records);
        records = data[0];
        """,
        """
        const sums = {};
        for (const record of JSON.parse(data)) sums[record.shop] = (sums[record.shop] ?? 0) + record.amount;
        return sums.shop3;
        """,
        sum(number % 991 for number in range(3, 20000, 50)),
    ),
    "cpu_regex": Program(
        """
        var data = "";
        for (let n = 0; n < 1000; n++) data += `term${5000 + n}; `;
        data = data.repeat(100);
        data[0];
        """,
        r"""
        const seen = new Map();
        for (const term of data.match(/\w+/g)) seen.set(term, (seen.get(term) ?? 0) + 1);
        return seen.size * seen.get("term5123");
        """,
        100_000,
    ),
    "cpu_fib": Program(
        "",
        """
        function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        return fib(30);
        """,
        832_040,
    ),
}


def called(body: str) -> str:
    """The body as an expression, whose variables are local."""
    return f"(() => {{ {body} }})()"


def heap(megabytes: int) -> str:
    """Records that take about this much of a QuickJS heap."""
    return f"""
    var records = [];
    for (let id = 0; id < {3600 * megabytes}; id++)
      records.push({{ id, name: `item ${{id}}`, text: `${{id * 6007}}`.padEnd(64, "lorem ipsum") }});
    """


PARSED_CSV = """
    var rows = Array.from({ length: 520_000 }, (_, id) => `${id},shop${id % 50},${id % 991}.5,payment ${id}`)
      .join("\\n")
      .split("\\n")
      .map((line) => line.split(","))
      .map(([id, shop, amount, memo]) => ({ id: Number(id), shop, amount: Number(amount), memo }));
    """


def history(cells: int) -> list[str]:
    """Each cell adds a global and 1 to `x`."""
    return [f'globalThis.v{n} = {{ id: {n}, tags: ["a", "b"] }}; x += 1' for n in range(cells)]


HEAVY_CELLS = 20
HEAVY_CELL = called(CPU["cpu_fib"].body)

STEP = Program("", "return 1;", 1)
FAILURE = Program("", 'throw new Error("planned");', 0)

HOT_LOOP = Program(
    "",
    """
    let total = 0, n = 0;
    while (n < 1e6) total += n++ & 7;
    return total;
    """,
    3_500_000,
)


def sorted_by(comparison: str) -> Program:
    """Sorts 100,000 rows by a `comparison` of `a` and `b`. Their names differ, and most have an accent."""
    setup = """const rows = Array.from({ length: 1e5 }, (_, id) => {
      const digits = [...String(100000 + ((id * 7919) % 1e5))];
      return { id, name: digits.map((digit) => "aébcñöpqrß"[digit]).join("") };
    });"""
    return Program(setup, f"return rows.toSorted((a, b) => {comparison})[1].id;", 35_358)


def drained(loop: str) -> Program:
    """`loop` adds each of the 80,000 items of `queue` to `total`."""
    body = f"const queue = new Array(8e4).fill(1); let total = 0; {loop}; return total;"
    return Program("", f"return {called(body)};", 80_000)


def sampled(call: str) -> Program:
    body = f"let valid = 0; for (let n = 0; n < 1e5; n++) valid += {call} >= 0; return valid;"
    return Program("", f"return {called(body)};", 100_000)


def megabyte_of(line: str) -> Program:
    """`line` is a statement with a gap, `#`, for its number. It adds 1 to `n`."""
    count = 1_000_000 // len(line.replace("#", "00000") + "\n")
    lines = "\n".join(line.replace("#", str(10_000 + number)) for number in range(count))
    return Program("", f"let n = 0, last;\n{lines}\nreturn n;", count)


def megabyte_literal() -> Program:
    rows = ",\n".join(f'{{ "id": {n}, "name": "row {n}", "ok": true }}' for n in range(10_000, 30_000))
    return Program("", f"const table = [{rows}];\nreturn table.length;", 20_000)


LARGE = {"cell_1mb": megabyte_of("last = { id: #, step: n++ };"), "literal_1mb": megabyte_literal()}
