"""The cells that the machine runs: their source, and what the model expects of them."""

from dataclasses import dataclass

from tests.model.model import Entry, Timer

# Only a session's first cell imports, since a timer could fire while an import is awaited.
PRELUDE = """import { send } from "ws:outbox";
import { send as guarded } from "ws:guarded";
const cells = [], sent = [], queues = {}, flights = [];
const post = (message) => flights.push(send(message));
const emit = (message) => (sent.push(message), post(message));
const timer = (name, work) => () => (console.log(name), work());
const wait = async (turns) => {
  while (turns--) await new Promise((resolve) => setTimeout(resolve, 2));
  await Promise.all(flights.splice(0));
};"""
PRELUDE_NAMES = {"send", "guarded", "cells", "sent", "queues", "flights", "post", "emit", "timer", "wait"}
TIMERS = {
    "timeout": ('setTimeout(timer("ID", () => emit("ID:a")), 1);', ("ID:a",)),
    # A timer that a tick sets is left for later, so this one fires in the next cell if that waits.
    "relay": (
        'setTimeout(timer("ID", () => setTimeout(timer("ID", () => emit("ID:a")), 1)), 1);',
        (None, "ID:a"),
    ),
    **{
        kind: (
            f"queues.ID = {list(items)};"
            'setInterval(timer("ID", () => queues.ID.length && emit(queues.ID.shift())), 1);',
            items,
        )
        for kind, items in [("interval", ("ID:a", "ID:b", "ID:c")), ("idle interval", ())]
    },
}
ENDINGS = {
    None: "[cells, sent.toSorted(), Math.random()]",
    "typo": "(",
    "throw": 'throw new Error("ID")',
    "loop": "for (;;);",
    "last call": 'await send("ID!")',
}


@dataclass(frozen=True)
class Cell:
    timer: str | None = None
    feeds: bool = False  # adds an item to the queue of every interval
    writes: bool = False
    sends: bool = False
    waits: bool = False
    ending: str | None = None
    answer: str | None = None  # how the wait of its guarded call ends

    def source(self, name, log):
        turns = 4 + max((len(timer.turns) for timer in log.timers.values()), default=0)
        lines = [
            not log.cells and PRELUDE,
            'const ID = cells.push("ID");',
            self.feeds and 'for (const name in queues) queues[name].push(name + ":ID");',
            self.timer and TIMERS[self.timer][0],
            self.writes and 'require("fs").appendFileSync("/workspace/trail", "ID ");',
            self.sends and 'post("ID");',
            self.waits and f"await wait({turns});",
            self.answer and 'await guarded("ID?").catch(() => {});',
            ENDINGS[self.ending],
        ]
        return "\n".join(filter(None, lines)).replace("ID", name)

    def run(self, name, timers):
        """Its entry, and the messages that it sends."""
        entry = Entry(name, dict(timers))
        if self.ending == "typo":
            return entry, []
        for older, timer in timers.items():
            if self.feeds and timer.repeats:
                entry.timers[older] = Timer((*timer.turns, f"{older}:{name}"), repeats=True)
        if self.timer:
            turns = tuple(each and each.replace("ID", name) for each in TIMERS[self.timer][1])
            entry.timers[name] = Timer(turns, repeats="interval" in self.timer)
        if self.waits:
            entry.wait()
        messages = [name] * self.sends + entry.sent + [f"{name}!"] * (self.ending == "last call")
        messages += [f"{name}?"] * (self.answer == "approve")
        entry.acted = self.writes or bool(messages or self.answer)
        return entry, messages
