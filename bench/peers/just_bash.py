"""just-bash, the shell that Cloudflare Computer emulates in JavaScript, in Node with its files in memory."""

import functools
import json
import shutil
import subprocess
from pathlib import Path

from bench import commands
from bench.sampling import PeerSamples, timed


def repeated(work: commands.Work, folder: Path) -> PeerSamples:
    shutil.copyfile(Path(__file__).with_suffix(".mjs"), "shell.mjs")
    with subprocess.Popen(
        ["node", "shell.mjs"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def ask(request: object) -> object:
            assert node.stdin and node.stdout
            print(json.dumps(request), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        ask({f"/workspace/{path}": data.decode() for path, data in work.files().items()})
        while True:
            yield timed(ask, work.command, wanted=work.prints)


MEASUREMENTS = {name: functools.partial(repeated, work) for name, work in commands.WORK.items()}
