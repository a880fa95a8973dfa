"""Listing and answering the calls that cells wait for."""

import json

import pytest

import computerd
from tests.cli.test_terminal import Terminal

IMPORT = 'import { send } from "ws:mail";'


@pytest.fixture
def sent(daemon, cli):
    messages = []
    with computerd.connect_blocking(daemon.socket) as client:
        client.workspace(cli.workspace).provide("ws:mail", {"send": messages.append}, approve=["send"])
        yield messages


def test_a_waiting_cell_is_listed_whole_and_answered(cli, sent):
    deep = {"a": {"b": {"c": {"d": {"e": {"text": "x" * 20_000 + "\n\x1b[2Jend\U000e0041"}}}}}}
    code = f"{IMPORT} await Promise.all([send({json.dumps(deep)}), send(2), send(3).catch((e) => e.message)])"
    waiting = cli("eval", code, status=4)
    first, second, third = cli.json("pending")
    assert (first["args"], first["target"], first["session"]) == ([deep], "ws:mail#send", "main")
    for text in waiting.stderr, cli("pending").stdout:
        assert first["id"] in text and "x" * 20_000 + "\\n\\u001b[2Jend\\u{e0041}" in text
    assert "is waiting" in cli("eval", "1", status=1).stderr
    assert "* wait for approval of ws:mail#send(2)" in cli("log").stdout

    assert cli.json("approve", first["id"], status=4)["pending"] == [second, third]
    assert "not JSON" in cli("respond", second["id"], "blue", status=2).stderr
    cli("respond", second["id"], "-1", status=4)
    assert cli.json("deny", third["id"], "no")["value"] == [None, -1, "ws:mail#send was denied: no"]
    assert "no longer waits" in cli("approve", first["id"], status=1).stderr
    assert sent == [deep]

    cli("eval", "await send(4)", status=4)
    cli("cancel")
    assert cli.json("pending") == [] and cli("eval", "5").stdout == "5\n"


def test_the_terminal_answers_what_it_has_shown(cli, sent, user_env):
    cli("eval", f"{IMPORT} await send(0)", status=4)
    terminal = Terminal(cli.target, user_env)
    try:
        assert "ws:mail#send(0)" in terminal.greeting
        terminal.type(".cancel\r")
        cell = f"{IMPORT} console.log(6 * 7); await send(1); await send(2) + 1\r"
        assert "42" in terminal.type(cell)
        assert "N is a number" in terminal.type(".approve 7\r")
        continued = terminal.type(".approve\r")
        assert "ws:mail#send(2)" in continued and "\n42" not in continued
        assert "1001" in terminal.type(".respond 1 1000\r")
        terminal.leave()
    finally:
        terminal.child.close(force=True)
    assert sent == [1]
