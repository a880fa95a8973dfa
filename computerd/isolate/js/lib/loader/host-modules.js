// The guest's side of a `ws:NAME` module.

// An async generator opens on the first next(), and queues the calls that overlap.
async function* stream(target, args) {
  const id = await host.call(target, args);
  for (;;) {
    const { done, value } = await host.call("stream.next", [id]);
    if (done) return value;
    let resumed = false;
    try {
      yield value;
      resumed = true;
    } finally {
      if (!resumed) await host.call("stream.close", [id]);
    }
  }
}

// `functions` lists [name, whether it yields].
function create(moduleName, functions) {
  const entries = functions.map(([name, yields]) => {
    const target = `${moduleName}#${name}`;
    const call = yields ? (...args) => stream(target, args) : (...args) => host.call(target, args);
    return [name, Object.defineProperty(call, "name", { value: name })];
  });
  return Object.fromEntries(entries);
}

module.exports = { create };
