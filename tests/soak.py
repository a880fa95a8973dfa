"""Kills the daemon and its children at random under load, then checks every promise.

python -m tests.soak [--kills N] [--seed N]
python -m tests.soak --cluster [--faults N] [--seed N]
"""

import argparse
import asyncio
import contextlib
import os
import random
import sys
import time
from collections import Counter

import psutil

from computerd.errors import Disconnected
from tests.daemons import Daemon
from tests.production.promises import (
    Account,
    assert_no_fault,
    assert_no_leak,
    assert_sound,
    eventually,
    running,
)

WORKSPACES = 4
KILLS_PER_ROUND = 50  # each round has new workspaces, so replays stay short
VICTIMS = {"daemon": 15, "zygote": 10, "child": 50, "busy child": 20, "every child": 5}
WRITING = " while an image is written"
VICTIMS |= {f"daemon{WRITING}": 5, f"every child{WRITING}": 5}
IMAGE_SECONDS = 1.5  # that a lull lasts at most


async def _work(daemon, account, chance, finished, working):
    """A client that pipelines, and after a disconnect asks again with the same request ids."""
    while not finished.is_set() or account.unanswered:
        try:
            async with daemon.connect() as client:
                await account.attach(client)
                while True:
                    await account.ask_unanswered()
                    if finished.is_set():
                        break
                    await working.wait()
                    if account.answers and chance.random() < 0.3:
                        await account.ask(chance.choice(list(account.answers)[-20:]))
                    account.new_requests(chance)
        except Disconnected:
            await asyncio.sleep(0.02)


async def _image_under_way(daemon, working):
    """Sessions write images in a pause. False if none had enough new history."""
    working.clear()
    deadline = time.monotonic() + IMAGE_SECONDS
    while not (found := any(daemon.state_dir.glob("images/*.part"))) and time.monotonic() < deadline:
        await asyncio.sleep(0.001)
    working.set()
    return found


async def _kill(daemon, victim, chance):
    """Whether anything was there to kill."""
    children = [child for child in daemon.isolates() if running(child)]
    if victim == "daemon":
        daemon.restart()
        await eventually(lambda: not any(map(running, children)))
        return True
    killed = False
    chance.shuffle(children)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            if victim == "zygote" and os.getsid(child.pid) != child.pid:
                continue
            if victim == "busy child" and child.status() != psutil.STATUS_RUNNING:
                continue
            child.kill()
            killed = True
            if victim != "every child":
                break
    return killed


async def _round(daemon, kills, chance, tally):
    accounts = [Account(f"w{number}") for number in range(WORKSPACES)]
    finished, working = asyncio.Event(), asyncio.Event()
    working.set()
    async with asyncio.TaskGroup() as clients:
        for account in accounts:
            clients.create_task(_work(daemon, account, random.Random(chance.random()), finished, working))
        for victim in chance.choices(list(VICTIMS), list(VICTIMS.values()), k=kills):
            await asyncio.sleep(chance.uniform(0, 0.25 if victim.startswith("daemon") else 0.1))
            if victim.endswith(WRITING) and not await _image_under_way(daemon, working):
                victim = victim.removesuffix(WRITING)
            while not await _kill(daemon, victim.removesuffix(WRITING), chance):
                await asyncio.sleep(0.005)
                victim = "child"  # a dead zygote, for one, is replaced only when it is needed
            tally[f"killed {victim}"] += 1
        finished.set()
    async with daemon.connect() as client:
        for account in accounts:
            await account.attach(client)
            await account.check()
            assert_sound(daemon.file_of(account.name))
            tally.update(each.error.kind if each.error else "ok" for each in account.answers.values())
            tally["host calls"] += account.sent.total()
            tally["approvals"] += account.approvals.total()
    await assert_no_leak(daemon)
    assert_no_fault(daemon)


async def soak(kills, seed, report=lambda *_: None):
    chance, tally = random.Random(seed), Counter()
    daemon = Daemon().start()
    try:
        for done in range(0, kills, KILLS_PER_ROUND):
            await _round(daemon, count := min(KILLS_PER_ROUND, kills - done), chance, tally)
            report(f"{done + count} kills")
    finally:
        daemon.remove()
    return tally


def _cluster_soak():
    from tests.cluster.servers import Missing, postgres_programs, weed_program
    from tests.cluster.soak import network, rounds

    try:
        postgres_programs(), weed_program(), network.move_in()
    except Missing as missing:
        sys.exit(f"The cluster's soak {missing}.")
    return rounds.soak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--cluster", action="store_true", help="three daemons, PostgreSQL and SeaweedFS")
    parser.add_argument("--faults", type=int, default=300, help="with --cluster")
    parser.add_argument("--seed", type=int, default=1)
    options, started = parser.parse_args(), time.monotonic()
    run, count = (_cluster_soak(), options.faults) if options.cluster else (soak, options.kills)
    tally = asyncio.run(run(count, options.seed, lambda line: print(line, flush=True)))
    print(f"Every promise held (seed {options.seed}, {time.monotonic() - started:.0f} s).")
    for what, count in sorted(tally.items()):
        print(f"{count:8}  {what}")


if __name__ == "__main__":
    main()
