"""A real PostgreSQL and a real SeaweedFS, each in a temporary folder and on ports of its own."""

import contextlib
import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import obstore
import psutil
import psycopg

from tests.daemons import ROOT

LOOPBACK = "127.0.0.1"


class Missing(Exception):
    """A program is not installed. The message says how to get it."""


def program(name, advice, folders=()):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if not found:
        raise Missing(f"needs `{name}`: {advice}")
    return found


def postgres_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return Path(program("initdb", "install PostgreSQL, as with `apt install postgresql`", debian)).parent


def weed_program():
    return program("weed", "install SeaweedFS, as with `make seaweedfs`", [ROOT / ".venv/seaweedfs/bin"])


def are_installed():
    with contextlib.suppress(Missing):
        return bool(postgres_programs() and weed_program())
    return False


def tied(death="KILL", *options):
    """Starts a command that gets this signal when the thread that started it ends, however it does."""
    return [program("setpriv", "install util-linux"), *options, "--pdeathsig", death]


def reserve_port():
    """While this socket is open, the kernel gives its port to nobody else, but a server may ask for it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    return holder


class Server:
    """`start` is `launch`, which needs a thread that lives on, and then `wait`."""

    STOP = signal.SIGTERM

    def __init__(self, host, under=None):
        self.host = host
        self.home = Path(tempfile.mkdtemp(prefix=f"computerd-{type(self).__name__.lower()}-", dir=under))
        self.process = None
        self._ports = []

    @property
    def log(self):
        return (self.home / "log").read_text(errors="replace")

    def _new_port(self):
        self._ports.append(reserve_port())
        return self._ports[-1].getsockname()[1]

    def launch(self):
        if self.process is None or self.process.poll() is not None:
            with (self.home / "log").open("a") as log:
                self.process = subprocess.Popen(
                    self._command(),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self.home,
                    env={"PATH": os.environ["PATH"], "HOME": str(self.home)},
                    process_group=0,  # so the kernel wakes a frozen server that is left behind
                )
        return self

    def wait(self):
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            if self._ready():
                return self
            time.sleep(0.02)
        self.kill()
        raise RuntimeError(f"{type(self).__name__} did not start: {self.log[-3000:]}")

    def start(self):
        return self.launch().wait()

    def _signal_all(self, number):
        family = []
        if self.process and self.process.poll() is None:
            parent = psutil.Process(self.process.pid)
            parent.suspend()  # so that it makes no more children
            family = [*parent.children(recursive=True), parent]
        for each in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.send_signal(number)
        return family

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def wake(self):
        self._signal_all(signal.SIGCONT)

    def kill(self):
        for each in self._signal_all(signal.SIGKILL):
            with contextlib.suppress(psutil.NoSuchProcess):
                while each.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.002)
        if self.process:
            self.process.wait()

    def stop(self):
        if self.process:
            self.wake()
            self.process.send_signal(self.STOP)
            self.process.wait(60)

    def restart(self):
        self.kill()
        return self.start()

    @contextlib.contextmanager
    def away(self, frozen=False):
        """Connections are refused inside the block or, if it is frozen, never answered."""
        self.freeze() if frozen else self.kill()
        try:
            yield
        finally:
            self.wake()
            self.start()

    def remove(self):
        try:
            self.stop()
        finally:
            self.kill()
            for each in self._ports:
                each.close()
            shutil.rmtree(self.home)


class Postgres(Server):
    """Unless it is `durable` it never syncs, which loses nothing while the machine stays up."""

    STOP = signal.SIGINT  # ends the sessions, where SIGTERM would wait for them

    def __init__(self, host=LOOPBACK, durable=False):
        self._programs, self._as_user = postgres_programs(), []
        super().__init__(host, "/var/tmp" if durable else None)  # /tmp may be memory
        self.port, self.password = self._new_port(), secrets.token_hex(12)
        (self.home / "password").write_text(self.password)
        if os.geteuid() == 0:  # it refuses to run as root
            user = pwd.getpwnam("nobody")
            self._as_user = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
            for each in self.home, self.home / "password":
                os.chown(each, user.pw_uid, user.pw_gid)
        create = [*tied("KILL", *self._as_user), self._programs / "initdb", "--no-sync", "--no-locale"]
        create += ["--encoding=UTF8", "--username=computerd", "--pwfile=password", "--auth=reject", "data"]
        subprocess.run(create, cwd=self.home, check=True, stdout=subprocess.DEVNULL)
        (self.home / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")
        self.settings = {
            "listen_addresses": host,
            "port": self.port,
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",
            "max_connections": 200,
            "fsync": "on" if durable else "off",
        }

    def _command(self):
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [*tied("QUIT", *self._as_user), self._programs / "postgres", "-D", "data", *settings]

    def _ready(self):
        with contextlib.suppress(psycopg.OperationalError):
            return bool(self.sql("SELECT 1"))

    def url(self, database):
        return f"postgresql://computerd:{self.password}@{self.host}:{self.port}/{database}"

    def sql(self, statement, parameters=None, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        """Its name."""
        self.sql(f"CREATE DATABASE {(name := f'test_{secrets.token_hex(6)}')}")
        return name


class Seaweed(Server):
    """An S3 store with one bucket."""

    BUCKET = "computerd"
    STOP = signal.SIGKILL  # it would linger for ten seconds, and has nothing left to write

    def __init__(self, host=LOOPBACK):
        self._program = weed_program()
        super().__init__(host)
        self.ports = {
            f"{part}.{kind}": self._new_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("port", "port.grpc")
        }
        self.endpoint = f"http://{host}:{self.ports['s3.port']}"
        keys = {"accessKey": "computerd", "secretKey": secrets.token_hex(20)}
        identity = {"name": "computerd", "credentials": [keys], "actions": ["Admin"]}
        (self.home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (self.home / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\ncopy_other = 1\n")
        # With keys given, a client never asks a cloud's metadata service for any.
        self.env = {
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }

    def _command(self):
        options = {
            **self.ports,
            "dir": self.home,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "s3.ip.bind": self.host,
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.home / "s3.sock",
            "filer.localSocket": self.home / "filer.sock",
            "master.telemetry": "false",
            "master.peers": "none",  # no election to wait for
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "volume.minFreeSpace": "100MiB",
        }
        return [*tied(), self._program, "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]

    def client(self, prefix=None):
        return obstore.store.S3Store(
            self.BUCKET,
            prefix=prefix,
            endpoint=self.endpoint,
            region=self.env["AWS_REGION"],
            access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True, "timeout": "5s"},
            retry_config={"max_retries": 0},
        )

    def _ready(self):
        with contextlib.suppress(OSError, obstore.exceptions.BaseError):
            socket.create_connection((self.host, self.ports["s3.port"]), 1).close()
            # A bucket is a folder of the filer, which needs no signature.
            folder = f"http://{LOOPBACK}:{self.ports['filer.port']}/buckets/{self.BUCKET}/"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with contextlib.suppress(urllib.error.HTTPError):  # it exists
                direct.open(urllib.request.Request(folder, method="POST"), timeout=5).close()
            client = self.client()
            for _ in range(2):  # some releases take one object, and then none for 15 s
                client.put("ready", bytes(4096))
            return len(client.get("ready").bytes()) == 4096

    def new_storage(self):
        """A URL for `[cluster] storage`."""
        return f"s3://{self.BUCKET}/{secrets.token_hex(6)}"


@contextlib.contextmanager
def running(*makers):
    """The servers that these functions make, started side by side."""
    with contextlib.ExitStack() as stack:
        servers = []
        for make in reversed(makers):  # the store comes last in a caller's list, and takes longest
            servers.insert(0, make())
            stack.callback(servers[0].remove)
            servers[0].launch()
        yield [each.wait() for each in servers]
