"""How work that was expected to be brief says that it is not. See `Database.run`."""

BRIEF_BYTES = 64 * 1024


class NotBrief(Exception):
    pass
