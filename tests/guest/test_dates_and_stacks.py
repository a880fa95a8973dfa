"""Where the bare engine and Node disagree about the language's own dates and errors."""

from tests.guest.node_agreement import assert_agrees, lines, literal

DAYS = [
    *["2024-03-05", "2024-3-5", "2024/03/05", "03/05/2024", "3/5/24", "03-05-2024", "05-Mar-2024"],
    *["05-MAR-24", "2024.03.05", "2024-02-30", "2/30/2024", "12/31/1999", "2024-Mar-05", "0000-00-00"],
    *["00/00/0000", "2024-00-05", "2024-03-00", "2024-02-32", "2024-13-01", "3/32/2024", "13/05/2024"],
    *["0/5/2024", "3/0/2024", "31.12.2024", "32-Mar-2024"],
]
TIMES = ["", " 10:30", " 2:30:15 pm", " 10:30:00.5 -05:00", " 10:30 GMT+2", " 14:30:15 EST", " 25:00"]
WHOLE = lines("""
    2024-03-05t14:30:15z
    2024-03-05T14:30:15.1234567+02:00
    +012024-03-05T00:00:00Z
    -000001-03-05T00:00:00Z
    0000-01-01
    2024
    2024-03
    March 2024
    March 32, 2024
    Tue Mar 5 14:30:15 PST 2024
    Tue Mar 05 2024 14:30:15 GMT+0100 (Central European Standard Time)
    Tue, 5 Mar 2024 14:30:15 -0500
    05/Mar/2024 14:30:15 +0000
    3/5/2024, 12:00:00 AM
    Q1 2024
    Week 10 2024
    1,234
    555-1234
    n/a
    20240305
""")


async def test_dates_found_in_data(js, node):
    texts = [day + time for day in DAYS for time in TIMES] + WHOLE
    await assert_agrees(js, node, [f"[+new Date({literal(t)}), Date.parse({literal(t)})]" for t in texts])


async def test_dates_as_text_and_the_settings_of_stacks(js, node):
    prepared = (
        "{ Error.prepareStackTrace = %s; try { return %s } finally { Error.prepareStackTrace = null } }"
    )
    sources = lines("""
        [String(new Date(0)), `${new Date(NaN)}`, new Date(0).toTimeString()]
        +new Date(String(new Date(5e3)))
        Error.stackTraceLimit
        Object.getOwnPropertyNames(new Error("a")).sort()
        ((e) => Object.keys(JSON.parse(JSON.stringify(e, Object.getOwnPropertyNames(e)))).sort())(Error("a"))
        Object.keys(Object.assign(new Error("a"), { stack: "b" }))
        Object.freeze(new Error("a")).stack.startsWith("Error: a")
    """)
    for hook, use in [
        ("(error) => `mine ${error.message}`", "new Error('a').stack"),
        ("(_, sites) => sites", "(function named() { return new Error().stack[0].getFunctionName() })()"),
        ("(_, sites) => sites", "((o) => (Error.captureStackTrace(o), o.stack[0].isNative()))({})"),
    ]:
        sources.append(f"(() => {prepared % (hook, use)})()")
    await assert_agrees(js, node, sources)
