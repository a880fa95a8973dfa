"""The same operations on a real folder under Node and on a workspace must have the same outcomes."""

import json
import random
from pathlib import Path

import pytest

PERFORM = Path(__file__).with_name("perform.js").read_text()
SEEDS = 3
NAMES = ["a", "b", "c", "é"]


@pytest.fixture
def compare(js, node, tmp_path):
    root = tmp_path.resolve()

    def under_node(form, steps):
        call = f"perform(require('fs'), ...{json.dumps([form, str(root), steps])})"
        return node(
            f"""{PERFORM}; process.umask(0o22); process.chdir({json.dumps(str(root))});
            {call}.then((outcomes) => console.log(JSON.stringify(outcomes)));"""
        )

    async def compare(form, steps, fields=None):
        expected = under_node(form, steps)
        actual = await js(f"{PERFORM}; perform(require('fs'), ...{json.dumps([form, '/workspace', steps])})")
        half_done = False  # a cp that fails leaves part of a copy under Node, and nothing here
        for index, (step, ours, nodes) in enumerate(zip(steps, actual, expected, strict=True)):
            if half_done and step[0] in ("lstat", "readlink", "readFile", "readdir"):
                continue
            half_done = step[0] == "cp" and "code" in nodes
            if fields:
                ours, nodes = ({field: each.get(field) for field in fields} for each in (ours, nodes))
            assert ours == nodes, f"step {index}: {step}"

    return compare


def random_steps(rng, count):
    def plain():
        return "/".join(rng.choices(NAMES, k=rng.choice([1, 1, 1, 2, 2, 3])))

    def odd():
        forms = ["{}"] * 10 + ["{}/", "./{}", "{}/.", "{}/../a", "{}//b", "/workspace/{}", ""]
        return rng.choice(forms).format(plain())

    def text():
        return rng.choice(["", "x", "héllo", "longer than the others"])

    makers = [
        lambda: ["writeFile", odd(), text()],
        lambda: [
            "writeFile",
            odd(),
            text(),
            {"flag": rng.choice(["wx", "a", "ax", "r+", "w+"]), "mode": 0o760},
        ],
        lambda: ["appendFile", odd(), text()],
        lambda: ["readFile", odd(), rng.choice(["utf8", "hex", None, {"flag": "a+"}])],
        lambda: ["mkdir", odd()],
        lambda: ["mkdir", plain(), {"mode": 0o770}],
        lambda: ["mkdir", odd(), {"recursive": True}],
        lambda: ["readdir", odd(), {"withFileTypes": rng.random() < 0.5}],
        lambda: [rng.choice(["stat", "lstat", "readlink", "realpath", "unlink", "rmdir"]), odd()],
        lambda: [rng.choice(["stat", "lstat", "readlink", "realpath"]), odd()],
        lambda: ["access", odd(), rng.randrange(8)],
        lambda: ["chmod", plain(), rng.choice([0o700, "755"])],
        lambda: ["rm", plain(), {"recursive": rng.random() < 0.5, "force": rng.random() < 0.5}],
        lambda: ["rename", odd(), odd()],
        lambda: ["truncate", odd(), rng.randrange(9)],
        lambda: ["symlink", rng.choice([plain(), plain() + "/", "/workspace/" + plain()]), odd()],
    ]
    return [rng.choice(makers)() for _ in range(count)]


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_random_operations(compare, seed):
    await compare("promise", random_steps(random.Random(seed), 500))


@pytest.mark.parametrize("form", ["sync", "callback"])
@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_other_forms(compare, form, seed):
    # In Node these forms of realpath and rm are separate code, whose errors differ from version to version.
    steps = [step for step in random_steps(random.Random(seed), 500) if step[0] not in ("realpath", "rm")]
    if form == "sync":  # and mkdirSync names a dangling link above the path ENOENT, not ENOTDIR
        steps = [step for step in steps if step[-1] != {"recursive": True}]
    await compare(form, steps, fields=["value", "code", "errno"])


TREE = [
    *(["mkdir", path, {"recursive": True}] for path in ("a/b/c", "a/.h/x", "n/m", "empty")),
    *(
        ["writeFile", path, path]
        for path in (
            "t.js",
            ".d.js",
            "s*r",
            "[x].md",
            "a/f.js",
            "a/b/g.js",
            "a/b/c/h.txt",
            "a/.h/x/i.js",
            "n/m/j.js",
        )
    ),
    ["chmod", "a/f.js", 0o750],
    ["chmod", "a/b", 0o700],
    ["symlink", "a/b", "l"],
    ["symlink", "t.js", "lf"],
    ["symlink", "../../n", "a/b/ln"],
]


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_random_copies(compare, seed):
    rng, steps = random.Random(seed), list(TREE)
    sources = ["a", "a/b", "a/b/", "./n", "empty", "t.js", "a/f.js", "lf", "l", "nope", "t.js/x"]
    for index in range(60):
        out = f"out{index}"
        dests = [f"{out}/new", f"{out}/new", f"{out}/x/y", f"{out}/file", f"{out}/file/x", f"{out}/dir"]
        steps += [["mkdir", f"{out}/dir", {"recursive": True}], ["writeFile", f"{out}/file", "old"]]
        options = {"recursive": rng.random() < 0.8, "force": rng.random() < 0.7}
        options[rng.choice(["dereference", "verbatimSymlinks", "preserveTimestamps"])] = True
        dest = rng.choice(dests)
        if rng.random() < 0.25:
            steps.append(["copyFile", rng.choice(sources[5:8] + sources[9:]), dest, rng.randrange(2)])
        else:
            source = rng.choice(sources)
            if source in ("nope", "t.js/x"):  # Node looks at both paths at once, so two errors would race
                dest = dests[0]
            steps.append(["cp", source, dest, options])
        steps += [[look, dest + below] for look in ("lstat", "readlink", "readFile") for below in ("", "/ln")]
        steps += [["lstat", f"{dest}/f.js"], ["readdir", out, {"recursive": True}]]
    await compare("promise", steps)


async def test_copies_onto_themselves_and_onto_earlier_copies(compare):
    recursive = {"recursive": True}
    steps = [
        ["cp", "a", "a", recursive],
        ["cp", "a", "a/b/inner", recursive],
        ["cp", "t.js", "./t.js"],
        ["copyFile", "t.js", "lf"],
        ["readFile", "t.js"],
        ["cp", "n", "copy", recursive],
        ["writeFile", "n/m/j.js", "changed"],
        ["cp", "n", "copy", {**recursive, "force": False}],
        ["readFile", "copy/m/j.js"],
        ["cp", "n/m/j.js", "copy/m/j.js", {"force": False, "errorOnExist": True}],
        ["cp", "n", "copy", recursive],
        ["readFile", "copy/m/j.js"],
        ["cp", "l", "l2"],
        ["cp", "l", "l2"],
        ["readdir", ".", recursive],
        ["readdir", "./a/", {**recursive, "withFileTypes": True}],
    ]
    await compare("promise", TREE + steps)


async def test_a_cycle_of_links_is_listed_as_far_as_it_resolves(compare):
    await compare(
        "promise", [["mkdir", "d"], ["symlink", ".", "d/self"], ["readdir", "d", {"recursive": True}]]
    )


async def test_glob(js):
    """Node 20 has no glob, so these are the recorded answers of Node 22.22.3 for the same tree."""
    answers = json.loads(Path(__file__).with_name("glob_answers.json").read_text())
    steps = TREE + [["glob", *arguments] for arguments, _ in answers]
    outcomes = await js(f"{PERFORM}; perform(require('fs'), 'sync', '/workspace', {json.dumps(steps)})")
    for (arguments, expected), outcome in zip(answers, outcomes[len(TREE) :], strict=True):
        assert outcome == {"value": expected}, arguments


async def test_bad_arguments(compare):
    steps = [
        *([name, path] for name in ("readFile", "stat", "mkdir", "rm") for path in (None, {}, True, "a\0")),
        *(
            ["readFile", "t.js", options]
            for options in (5, "utf9", {"encoding": 1}, {"flag": "q"}, {"flag": "rx"})
        ),
        *(["writeFile", "t.js", data] for data in (5, None, {}, True)),
        *(["chmod", "t.js", mode] for mode in (None, "9", -1, 1.5, 2**32, {})),
        *(["truncate", "t.js", length] for length in ("1", 1.5, None, -1)),
        *([name, "t.js", {"recursive": 1}] for name in ("rm", "mkdir", "rmdir")),
        *(["access", "t.js", mode] for mode in (8, "r")),
        ["writeFile", "t.js", "x", {"flag": "r"}],
        ["readFile", "t.js", {"flag": "a"}],
        ["rm", "t.js", "force"],
        ["rename", "t.js"],
        ["symlink", "t.js", "link", "hard"],
        ["symlink", "", "link"],
        ["utimes", "t.js", "soon", 1],
        ["cp", "t.js", "u.js", {"dereference": True, "verbatimSymlinks": True}],
        ["cp", "t.js", "u.js", {"filter": 1}],
        ["mkdtemp", "nope/x"],
        ["stat", "x" * 256],
        ["stat", "x/" * 2048],
        ["readdir", "a", "buffer"],
        ["readlink", "l", "base64"],
    ]
    await compare("promise", TREE + steps, fields=["value", "name", "code", "syscall"])
