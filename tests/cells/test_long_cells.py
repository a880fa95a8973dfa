"""A long cell is read in a hurry. It must mean what a short one means."""

from computerd.isolate.transform.strides import LONG_CHARACTERS
from tests.cells.test_cell_errors import marked

TURNS = LONG_CHARACTERS // 20
STEPS = "total += [{ n: 1 }][0].n; // it's }\n" * TURNS
ROWS = '{ "name": "row ]", "half": 1 / 2 },\n' * TURNS
CLASS = "class A extends Intl.Locale\n{ a; b = [1]; c; m()\n{ return 1 } }"  # its body looks like a block

VALUES = {
    f"{STEPS} return total": TURNS,
    f"{STEPS} const last = total": None,
    f"{STEPS} if (total) {{ return total }} {STEPS} 0": TURNS,
    f"{STEPS} if (total) return total; {STEPS} 0": TURNS,
    f"import {{ sep }} from 'node:path'; {STEPS} export const n = total; sep + n": f"/{TURNS}",
    f"try {{ {STEPS} try {{ 1; throw 0 }} catch {{}} }} finally {{ {STEPS} }}": None,
    f"try {{ {STEPS} return total }} finally {{ {STEPS} }}": TURNS,
    f"function steps() {{ {STEPS} return total }}\nsteps()": TURNS,
    f"return [{ROWS}].length": TURNS,
    f'{{ "count": [{ROWS}].length }}': {"count": TURNS},
    f"const text = `{STEPS};\nreturn 1;\n`; text.slice(-10)": "return 1;\n",
    f"{STEPS} {CLASS} while (total--) 1": None,
    f"{STEPS} const typed: number = total; typed": TURNS,
}
ERRORS = {
    f"{STEPS} const rows = [{ROWS}]; return rows.▶missing()": "exception",
    f"{STEPS} total ▶total; {STEPS} return 1 +": "syntax",
    f"{STEPS} if (total) return 1 ▶else return 2": "syntax",
    f"import total from 'node:path'; {STEPS} let total▶; {STEPS} 0": "syntax",
}


async def test_values(js):
    for code, value in VALUES.items():
        await js("var total = 0")
        assert await js(code) == value, code.replace(STEPS, "…").replace(ROWS, "…")


async def test_errors_are_where_the_user_wrote_them(repl, js):
    await js("var total = 0")
    for code, kind in ERRORS.items():
        source, position = marked(code)
        error = (await repl.eval(source)).error
        assert (error.kind, error.line, error.column) == (kind, *position), error.message
