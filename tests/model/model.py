"""What the promises say of logs and timers, with no daemon in sight.

Every timer is set for 1 ms, and each eval starts later than that. So a tick fires each pending timer once.
A cell that waits does so until all of them have nothing left to send. Nothing depends on how long that takes.
"""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Timer:
    turns: tuple  # what it sends at each of its next firings, or None for nothing
    repeats: bool = False
    in_doubt: bool = False  # the rules allow it to have been cancelled, and don't demand it


@dataclass(eq=False)
class Entry:
    """A cell, a tick or a cancellation. Logs that share one hold the same object."""

    cell: str | None = None
    timers: dict = field(default_factory=dict)  # those pending after it, by name
    sent: list = field(default_factory=list)  # by timers
    acted: bool = False
    fired: set = field(default_factory=set)
    cancelled: set = field(default_factory=set)
    stands_in: bool = False  # it cancels for a part of another log, and not for a failed attempt

    def fire(self):
        """Each pending timer, once."""
        for name, timer in list(self.timers.items()):
            self.fired.add(name)
            self.sent += filter(None, timer.turns[:1])
            self.timers[name] = Timer(timer.turns[1:], timer.repeats)
            if not (timer.repeats or timer.turns[1:]):
                del self.timers[name]
        self.acted |= bool(self.sent)

    def wait(self):
        self.fire()
        while any(timer.turns for timer in self.timers.values()):
            self.fire()


def timer_of(message):
    """A timer's messages are `TIMER:ITEM`, and a cell's have no colon."""
    return message.rpartition(":")[0]


def touched(entries):
    return {name for entry in entries for name in entry.fired | entry.cancelled}


@dataclass(frozen=True)
class Log:
    entries: tuple = ()

    @property
    def cells(self):
        return [entry.cell for entry in self.entries if entry.cell]

    @property
    def sent(self):
        return sorted(message for entry in self.entries for message in entry.sent)

    @property
    def timers(self):
        return dict(self.entries[-1].timers) if self.entries else {}

    def plus(self, entry):
        return Log((*self.entries, entry))

    def tick(self):
        tick = Entry(timers=self.timers)
        tick.fire()
        return tick

    def cancel(self, names, *, perhaps=frozenset(), stands_in=False):
        timers = {
            name: replace(timer, in_doubt=timer.in_doubt or name in perhaps)
            for name, timer in self.timers.items()
            if name not in names
        }
        return self.plus(Entry(timers=timers, cancelled=set(names), stands_in=stands_in))

    def first(self, count):
        """So many cells, and the ticks that followed them."""
        starts = [at for at, entry in enumerate(self.entries) if entry.cell]
        return Log(self.entries[: starts[count]] if count < len(starts) else self.entries)

    def taking_over(self, other, *, restored_from=None):
        """This log, as it goes on in the place of `other`. A restore gives all that the session ever did."""
        left = [entry for entry in other.entries if entry not in self.entries]
        # A restore may lift what an earlier rewind cancelled, since it can bring back the cause.
        firm = [entry for entry in left if not (restored_from and entry.stands_in)]
        if not any(entry.acted for entry in left):
            firm = [entry for entry in firm if entry.cancelled and not entry.stands_in]
        # Beyond that, a cancellation is free wherever it may be needed to keep a call from going out twice.
        lacking = left + [entry for entry in restored_from or () if entry not in self.entries]
        if not any(entry.acted or entry.cancelled or entry.stands_in for entry in lacking):
            return self
        in_doubt = {name for name, timer in other.timers.items() if timer.in_doubt}
        return self.cancel(touched(firm), perhaps=touched(lacking) | in_doubt, stands_in=True)


@dataclass
class Request:
    source: str
    result: object  # None if the daemon died first
    entry: Entry | None  # None unless it became a cell
    failures: int  # in the workspace so far


@dataclass
class Session:
    """All that belongs to one name, until it is deleted."""

    log: Log = Log()
    listed: bool = False
    backups: dict = field(default_factory=dict)  # logs by name, oldest first
    past: list = field(default_factory=list)  # the entries of every log that it has set aside
    requests: dict = field(default_factory=dict)
    gone_out: set = field(default_factory=set)  # from here, or from its origin before the fork
    on_record: set = field(default_factory=set)

    def fork_from(self, origin, count):
        self.log, self.listed = origin.log.first(count).taking_over(origin.log), True
        self.gone_out |= origin.gone_out

    def rewind(self, count, backup):
        self._replace(self.log.first(count).taking_over(self.log), backup)

    def restore(self, wanted, backup):
        self._replace(self.backups.pop(wanted).taking_over(self.log, restored_from=self.past), backup)

    def _replace(self, log, backup):
        assert backup and backup not in self.backups
        self.past += self.log.entries
        self.backups[backup], self.log = self.log, log
