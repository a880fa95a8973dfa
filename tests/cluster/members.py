"""Real daemons that serve one set of workspaces."""

import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

from tests.cluster.servers import LOOPBACK, reserve_port, tied
from tests.daemons import Daemon

LEASE_SECONDS = 2


class Member(Daemon):
    def __init__(self, settings, config, env, host=LOOPBACK, prefix=()):
        self._port = reserve_port()
        self.address = f"{host}:{self._port.getsockname()[1]}"
        self.url = f"http://{self.address}"
        sections = {
            "http": {"listen": self.address, "behind_proxy": host != LOOPBACK},
            "cluster": {**settings, "advertise": self.url},
        }
        for name, keys in sections.items():
            config += f"\n[{name}]\n" + "".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys)
        super().__init__(config, prefix=[*prefix, *tied()])
        # Nobody's own account or database is within a test's reach.
        self.env = {name: value for name, value in self.env.items() if not name.startswith(("AWS_", "PG"))}
        self.env |= env

    @property
    def alive(self):
        return self.process is not None and self.process.poll() is None

    def freeze(self):
        os.kill(self.pid, signal.SIGSTOP)

    def wake(self):
        os.kill(self.pid, signal.SIGCONT)

    def wipe(self):
        """SIGKILL, and the disk is lost."""
        self.kill()
        shutil.rmtree(self.state_dir, ignore_errors=True)

    def remove(self):
        super().remove()
        self._port.close()


class Cluster:
    """A new database, new storage, and `size` daemons: `cluster[0]`, or `a, b, c = cluster`.

    The storage is a folder unless `s3` is given. `settings` go under [cluster], and None is the default.
    `config` is the rest of each daemon's file.
    """

    def __init__(self, postgres, size=3, s3=None, config="", env=None, **settings):
        self.postgres, self.s3, self._config = postgres, s3, config
        self.database = postgres.new_database()
        self.database_url = postgres.url(self.database)
        self.folder = None if s3 else Path(tempfile.mkdtemp(prefix="computerd-storage-"))
        self.storage = s3.new_storage() if s3 else self.folder.as_uri()
        self.env = {**(s3.env if s3 else {}), **(env or {})}
        given = {"database": self.database_url, "storage": self.storage, "lease_seconds": LEASE_SECONDS}
        self.settings = {key: value for key, value in (given | settings).items() if value is not None}
        self.members = []
        for _ in range(size):
            self.add()

    def __getitem__(self, index):
        return self.members[index]

    def __len__(self):
        return len(self.members)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def add(self, **where):
        """One more daemon, not yet started."""
        self.members.append(Member(self.settings, self._config, self.env, **where))
        return self.members[-1]

    def start(self):
        """Starts those that are not running, all at once."""
        for each in [each.launch() for each in self.members if not each.alive]:
            each.wait()
        return self

    def sql(self, statement, parameters=None):
        return self.postgres.sql(statement, parameters, self.database)

    def owner_of(self, workspace):
        """None if it is free. A daemon that has died owns it until another has noticed."""
        query = """SELECT d.advertise FROM computerd.workspaces w JOIN computerd.daemons d ON d.id = w.owner
            WHERE w.name = %s"""
        found = self.sql(query, [workspace])
        return next((each for each in self.members if (each.url,) in found), None)

    def owner_and_another(self, workspace):
        owner = self.owner_of(workspace)
        return owner, next(each for each in self.members if each is not owner and each.alive)

    def objects(self):
        """The keys of everything in the storage."""
        if self.s3:
            return [each["path"] for each in self.s3.client(self.storage.rpartition("/")[2]).list().collect()]
        # Unlike rglob, os.walk passes over a folder that a daemon has just deleted.
        files = (Path(folder, name) for folder, _, names in os.walk(self.folder) for name in names)
        return [str(each.relative_to(self.folder)) for each in files]

    def remove(self):
        for each in self.members:
            each.remove()
        if self.folder:
            shutil.rmtree(self.folder)
