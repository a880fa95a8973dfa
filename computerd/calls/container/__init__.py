"""`ws:container`: real programs, run in bubblewrap on a copy of the workspace's files.

request.py     What is asked.
containers.py  Whose turn it is, and which copies are kept.
run.py         One command, from its turn to its commit.
checkout.py    The copy. `refresh.py` brings it up to date. `scan.py` finds what a command changed in it,
               with the help of `watch.py`, and `commit.py` stores that.
sandbox.py     The processes. `launcher.py`, `layout.py` and `syscalls.py` confine them.
supervisor.py  Attends them, with `usage.py` for memory and disk, `output.py`, and `proxy.py` for the network.
"""
