"""A clock that moves only when it is told to."""

from dataclasses import dataclass


@dataclass(eq=False)
class Alarm:
    due: float
    callback: object
    pending: list

    def cancel(self):
        if self in self.pending:
            self.pending.remove(self)


class ManualClock:
    def __init__(self):
        self.now = 0.0
        self.alarms = []

    def wall(self):
        return 1e9 + self.now

    def steady(self):
        return self.now

    def call_later(self, seconds, callback):
        self.alarms.append(Alarm(self.now + seconds, callback, self.alarms))
        return self.alarms[-1]

    def advance(self, seconds):
        """Each alarm on the way rings at its own time, even one that another has set."""
        end = self.now + seconds
        while due := [alarm for alarm in self.alarms if alarm.due <= end]:
            first = min(due, key=lambda alarm: alarm.due)
            first.cancel()
            self.now = first.due
            first.callback()
        self.now = end
