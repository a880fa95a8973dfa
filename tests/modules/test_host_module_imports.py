"""The guest's side of `ws:NAME`."""


async def test_any_function_name_is_reachable_and_stays_text(ws, write, js):
    names = ["plain", "get-weather", "default", "__proto__", "class", '"}; throw 1; //']
    await ws.provide("ws:odd", {name: (lambda name=name: name) for name in names})
    await write(
        {"all.js": "export * as all from 'ws:odd'; export { 'get-weather' as weather } from 'ws:odd'"}
    )
    await js("import odd, { 'get-weather' as direct } from 'ws:odd'; import { all, weather } from './all.js'")
    assert await js("Promise.all(Object.values(odd).map((each) => each()))") == sorted(names)
    assert await js("Object.keys(all)") == sorted(names)
    assert await js("[direct === weather, require('ws:odd') === odd, all.default === odd]") == [True] * 3


async def test_a_new_import_sees_a_changed_list(ws, js):
    await ws.provide("ws:tools", {"one": lambda: 1})
    await js("import before from 'ws:tools'")
    await ws.provide("ws:tools", {"one": lambda: 1, "two": lambda: 2})
    assert await js("import { two } from 'ws:tools'; [await two(), Object.keys(before)]") == [2, ["one"]]


async def test_an_unknown_module_lists_those_that_exist(ws, repl):
    await ws.provide("ws:weather", {"forecast": lambda: 1})
    message = (await repl.eval("import 'ws:wether'")).error.message
    assert "'ws:wether'" in message
    assert "ws:weather" in message


async def test_a_yielding_function_opens_late_keeps_order_and_closes_early(ws, js):
    events = []

    async def count(limit):
        events.append("opened")
        try:
            for n in range(limit):
                yield n
        finally:
            events.append("closed")

    await ws.provide("ws:numbers", {"count": count})
    await js("import { count } from 'ws:numbers'; await count(1).return()")
    assert events == []
    overlapping = (
        "const it = count(2); (await Promise.all([it.next(), it.next(), it.next()])).map((r) => r.value)"
    )
    assert await js(overlapping) == [0, 1, None]
    assert await js("let last; for await (last of count(1e9)) if (last === 3) break; last") == 3
    assert events == ["opened", "closed"] * 2
