"""Evaluate the same expressions in the guest and in Node, and list where they differ."""

import json

# An outcome is text, so that bytes, lone surrogates, NaN and errors all compare exactly.
_RUNNER = """(async (cases) => {
  const replacer = function (key, value) {
    const raw = this[key];
    if (raw instanceof Uint8Array) return `${raw.constructor.name}(${Array.from(raw)})`;
    if (raw instanceof ArrayBuffer) return `ArrayBuffer(${new Uint8Array(raw)})`;
    if (Object.is(value, -0)) return "-0";
    return ["bigint", "number", "undefined"].includes(typeof value) ? `${typeof value} ${value}` : value;
  };
  const outcomes = [];
  for (const run of cases) {
    try {
      outcomes.push(JSON.stringify(await run(), replacer));
    } catch (error) {
      outcomes.push(`${error.name} ${error.code}`);
    }
  }
  return outcomes;
})"""


def literal(value):
    """JavaScript source for text, numbers and lists; bytes become a Buffer."""
    return f"Buffer.from({list(value)})" if isinstance(value, bytes) else json.dumps(value)


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


async def assert_agrees(js, node, sources):
    cases = "".join(f"() => ({source}),\n" for source in sources)
    program = f"{_RUNNER}([{cases}])"
    theirs = node(f"{program}.then((outcomes) => console.log(JSON.stringify(outcomes)))")
    rows = zip(sources, await js(program), theirs, strict=True)
    found = [f"{source}\n  guest: {mine}\n  node:  {other}" for source, mine, other in rows if mine != other]
    assert not found, f"{len(found)} of {len(sources)} differ:\n" + "\n".join(sorted(found, key=len)[:10])
