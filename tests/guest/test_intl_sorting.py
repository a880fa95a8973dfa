"""A long list whose comparator collates is sorted by ICU's ranks. The order must still be Node's."""

from tests.guest.node_agreement import assert_agrees, lines

# Few pieces make many ties. Some have a NUL, half a character, or a key longer than the usual buffer.
SORTING = r"""((compare) => {
  let seed = 7;
  const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
  const pieces = [..."aAäbBz ż中😀-\0\ud800", "e\u0301", "é", "9", "10"];
  const word = (most) => Array.from({ length: below(most + 1) }, () => pieces[below(pieces.length)]).join("");
  const rows = Array.from({ length: 600 }, (_, id) => ({ id, name: word(3), city: word(1), n: below(9) }));
  rows[1].name = "z".repeat(1500) + "b";
  rows[2].name = "z".repeat(1500) + "a";
  const sorted = rows.toSorted(compare);
  return [sorted, sorted.toReversed().sort(compare)].map((list) => list.map((row) => row.id).join());
})"""
COMPARATORS = """
    a.name.localeCompare(b.name)
    b.name.toUpperCase().localeCompare(a.name.toUpperCase(), "sv")
    -a.name.localeCompare(b.name, ["xx", "de"], { numeric: true, sensitivity: "base" })
    new Intl.Collator("en", { ignorePunctuation: true, caseFirst: "upper" }).compare(a.name, b.name)
    a.city.localeCompare(b.city, "en", { sensitivity: "base" }) || b.name.localeCompare(a.name, "pl")
    a.city.localeCompare(b.city) || b.n - a.n || a.name.localeCompare(b.name)
    a.city.localeCompare(b.city) || b.id - a.id
    b.n - a.n || a.name.localeCompare(b.name)
    a.n === b.n ? a.name.localeCompare(b.name) : a.n - b.n
    (a.name.localeCompare(b.name), 0)
    a.name.localeCompare(b.city)
    a.name.localeCompare(b.name) > 0
    a.name.localeCompare(b.name) >= 0 ? 1 : -1
    a.name.localeCompare(b.name) > 0 ? 1 : -1
    a.n > b.n ? -1 : a.name.localeCompare(b.name)
    !a.name ? 1 : !b.name ? -1 : a.name.localeCompare(b.name)
    (a.n || undefined) && b.n ? a.name.localeCompare(b.name) : NaN
    (a.n > 4) - (b.n > 4) || a.name.localeCompare(b.name, a.n > 4 ? "sv" : "de")
    a === b ? null.refused : a.name.localeCompare(b.name)
    a.id === 599 || b.id === 599 ? null.thrown : a.name.localeCompare(b.name)
    [a.name, a.city].sort((x, y) => x.localeCompare(y))[0].localeCompare(b.name < b.city ? b.name : b.city)
"""


async def test_the_order_is_nodes(js, node):
    await assert_agrees(js, node, [f"{SORTING}((a, b) => {body})" for body in lines(COMPARATORS)])


async def test_the_comparator_is_called_a_few_times_for_each_item(js):
    assert await js("""
        const words = Array.from({ length: 5000 }, (_, i) => `é${(i * 7919) % 5000}`);
        let calls = 0;
        const counter = { get nothing() { calls++; return "" } };
        words.sort((a, b) => {
          let left = b + counter.nothing, right = a, order = 0;
          if (order === 0) order = left.localeCompare(right, "fr", { numeric: true });
          return order;
        });
        [words.every((word, i) => word === `é${4999 - i}`), Math.round(calls / words.length)]
    """) == [True, 3]


async def test_a_comparator_that_looks_for_duplicates_finds_none(repl, js):
    await js("const words = Array.from({ length: 300 }, (_, i) => `é${(i * 7919) % 300}`)")
    for note in "n = 1", "n++", "++n", "n ||= 1", "seen[0] = a", "seen.push(a)", "console.log(a)", "mark(a)":
        result = await repl.eval(f"""var n = 0, seen = [], mark = () => n++;
            words.toSorted((a, b) => {{ const order = a.localeCompare(b); if (!order) {note}; return order }})
            n + seen.length""")
        assert (result.value, result.logs.entries) == (0, []), note


async def test_a_library_may_give_arrays_a_tojson(js):
    assert await js("""
        Array.prototype.toJSON = () => 1;
        const words = Array.from({ length: 300 }, (_, i) => `é${(i * 7919) % 300}`);
        words.sort((a, b) => b.localeCompare(a));
        const halves = ["de", "en"].map((tag) => (0.5).toLocaleString([tag]));
        [words[0], ...halves, new Date(0).toLocaleDateString()]
    """) == ["é99", "0,5", "0.5", "1/1/1970"]
