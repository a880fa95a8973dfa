"""Starts PostgreSQL, SeaweedFS and three daemons for a person to try. Ctrl-C ends and removes them."""

import argparse
import contextlib
import os
import signal
import sys
import time

from tests.cluster.members import Cluster
from tests.cluster.servers import Missing, Postgres, Seaweed, running
from tests.daemons import COMMAND

RESTART_SECONDS = 10


def instructions(cluster):
    command = os.path.relpath(COMMAND)
    first, second, *_ = cluster
    daemons = "\n".join(f"  {each.url}  pid {each.pid}  {each.home}" for each in cluster)
    return f"""{len(cluster)} daemons serve the same workspaces. Each folder holds settings and a log.

{daemons}

In another terminal, set a variable through one daemon, kill it, and read the variable through another:

  {command} eval --socket {first.socket} "let n = 6"
  {command} status --socket {second.socket}
  kill -9 {first.pid}
  {command} eval --socket {second.socket} "n * 7"

A daemon that ends comes back after {RESTART_SECONDS} s, with an empty disk. Ctrl-C removes everything."""


def keep_running(cluster):
    while True:
        time.sleep(0.2)
        if ended := [each for each in cluster if not each.alive]:
            time.sleep(RESTART_SECONDS)
            for each in ended:
                each.wipe()
                print(f"{each.url} is back, as pid {each.start().pid}.", flush=True)


def main():
    argparse.ArgumentParser(prog="make cluster", description=__doc__).parse_args()
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    try:
        with (
            running(Postgres, Seaweed) as (postgres, s3),
            Cluster(postgres, s3=s3, lease_seconds=None) as cluster,
        ):
            print(instructions(cluster.start()), flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                keep_running(cluster)
    except Missing as missing:
        sys.exit(f"The cluster {missing}.")


if __name__ == "__main__":
    main()
