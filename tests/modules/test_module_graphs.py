"""Random graphs of ES modules, with cycles, top-level awaits and failures."""

import json
import os
import random

GRAPHS = int(os.environ.get("GRAPHS", "40"))
WAITS = ["", "", "", "await 0;", "await 0; await 0;", "await new Promise((done) => setImmediate(done));"]
MAIN = """
    const results = [], runs = [];
    Object.assign(globalThis, { runs, sleepers: 0 });
    const attempt = (n) => import(`./${n}.mjs`).then((m) => m.value(), (error) => error.message);
    for (const step of STEPS) results.push(...(await Promise.all(step.map(attempt))));
    do await new Promise((done) => setImmediate(done)); while (sleepers);
    export default { results, runs };
"""


class Graph:
    def __init__(self, seed):
        draw = random.Random(seed)
        size, has_cycles, at_once = draw.randint(2, 8), draw.random() < 0.6, draw.choice([1, 3])
        choices = [range(size if has_cycles else n) for n in range(size)]
        edges = [draw.sample(each, draw.randint(0, min(3, len(each)))) for each in choices]
        failing = draw.choice([None, draw.randrange(size)])
        steps = [draw.choices(range(size), k=draw.randint(1, at_once)) for _ in range(size + 1)]
        self.files = {"main.mjs": MAIN.replace("STEPS", json.dumps(steps))}
        for n, targets in enumerate(edges):
            imports = "".join(f"import './{each}.mjs';" for each in targets)
            end = "throw new Error('failed');" if n == failing else ""
            self.files[f"{n}.mjs"] = (
                f"{imports} export const value = () => own; sleepers++; {draw.choice(WAITS)} sleepers--;"
                f"runs.push({n}); const own = {n}; {end}"
            )
        self.doomed = {failing}
        for _ in range(size):
            self.doomed |= {n for n, targets in enumerate(edges) if self.doomed.intersection(targets)}
        self.results = ["failed" if n in self.doomed else n for step in steps for n in step]
        self.suits_node = not has_cycles or (
            failing is None and at_once == 1
        )  # Node 20 aborts on some others
        self.is_ordered = failing is None and at_once == 1  # what failed is tried again here, and not in Node


def running(seeds):
    return f"""const all = {{}};
        for (const seed of {seeds}) all[seed] = (await import(`./${{seed}}/main.mjs`)).default;
        export default JSON.stringify(all);"""


async def test_graphs_load_as_under_node(node, tmp_path, write, repl):
    graphs = {seed: Graph(seed) for seed in range(GRAPHS)}
    files = {f"{seed}/{name}": text for seed, graph in graphs.items() for name, text in graph.files.items()}
    await write(files | {"all.mjs": running(list(graphs))})
    result = await repl.eval("import all from './all.mjs'; all")
    assert (result.error, result.logs.entries) == (None, [])

    files["all.mjs"] = running([seed for seed, graph in graphs.items() if graph.suits_node])
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    in_node = node(f"import('{(tmp_path / 'all.mjs').as_uri()}').then((m) => console.log(m.default))")

    for seed, ours in json.loads(result.value).items():
        graph = graphs[int(seed)]
        assert ours["results"] == graph.results, graph.files
        sound = [n for n in ours["runs"] if n not in graph.doomed]
        assert len(sound) == len(set(sound)), graph.files
        if graph.suits_node:
            assert in_node[seed]["results"] == graph.results
        if graph.is_ordered:
            assert ours["runs"] == in_node[seed]["runs"], graph.files


async def test_what_waited_for_a_module_can_be_imported_later(write, js, ws):
    await write({"0.mjs": "export const v = await 0"})
    await write(
        {f"{n}.mjs": f"import {{ v as u }} from './{n - 1}.mjs'; export const v = u + 1" for n in range(1, 6)}
    )
    await js("import './2.mjs'")
    assert await js(
        "import { v } from './3.mjs'; [v, (await import('./1.mjs')).v, require('./4.mjs').v]"
    ) == [3, 1, 4]
    assert (await ws.exec("await import('./1.mjs'); export default (await import('./5.mjs')).v")).value == 5


async def test_what_waited_can_be_required_once_it_has_run(write, js):
    await write({"a.mjs": "await 0", "b.mjs": "import './a.mjs'; export default 1"})
    assert await js("await import('./b.mjs'); require('./b.mjs').default") == 1
