"""A network namespace for each daemon, on a bridge in the soak's own. The machine's is never changed."""

import os
import subprocess
import sys
import time
from collections import Counter

from tests.cluster.servers import Missing, program, tied

OUTSIDE = "COMPUTERD_SOAK_OUTSIDE"
# Each kind of traffic has its own addresses, so that one can be cut without the others.
SUBNETS = {"database": "10.77.1", "store": "10.77.2", "daemons": "10.77.3"}
NOBODY = "02:00:00:00:00:ff"


def _namespace(pid="self"):
    return os.readlink(f"/proc/{pid}/ns/net")


def _ip():
    return program("ip", "install iproute2", ["/usr/sbin", "/sbin"])


def unshare_command():
    command = [program("unshare", "install util-linux"), "--net"]
    if os.geteuid():
        command += ["--map-current-user", "--keep-caps"]
    tried = subprocess.run([*command, _ip(), "link", "add", "type", "veth"], capture_output=True, text=True)
    if tried.returncode:
        raise Missing(f"needs network namespaces: {tried.stderr.strip()}")
    return command


def move_in():
    """Runs this program again from its start in an empty network, unless that is where it is."""
    if os.environ.setdefault(OUTSIDE, _namespace()) == _namespace():
        command = [*unshare_command(), sys.executable, *sys.orig_argv[1:]]
        os.execv(command[0], command)


class Host:
    def __init__(self, number, prefix=()):
        self.number, self.prefix = number, list(prefix)
        self._cuts = Counter()  # two faults may cut the same way

    def address(self, subnet):
        return f"{SUBNETS[subnet]}.{self.number}"

    def run(self, *commands):
        subprocess.run([*self.prefix, _ip(), "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def come_up(self):
        addresses = [f"address add {self.address(each)}/24 dev wire" for each in SUBNETS]
        self.run("link set lo up", *addresses, "link set wire up")

    def drop(self, subnet, other):
        """What it sends there goes to a card that nobody has, so it vanishes and no error says so."""
        self._cuts[subnet, other] += 1
        self.run(f"neighbour replace {other.address(subnet)} lladdr {NOBODY} dev wire nud permanent")

    def mend(self, subnet, other):
        self._cuts[subnet, other] -= 1
        if not self._cuts[subnet, other]:
            self.run(f"neighbour delete {other.address(subnet)} dev wire")


class Network:
    """`hub` has the servers and the clients. The namespaces have no names, and end with their processes."""

    def __init__(self):
        assert os.environ.get(OUTSIDE, _namespace()) != _namespace(), "call move_in first"
        self._holders = []
        self.hub = Host(1)
        self.hub.run("link add wire address 02:00:00:00:00:01 type bridge")
        self.hub.come_up()

    def new_host(self):
        self._holders.append(holder := subprocess.Popen([*tied(), "unshare", "--net", "sleep", "infinity"]))
        while _namespace(holder.pid) == _namespace():
            time.sleep(0.002)
        host = Host(1 + len(self._holders), ["nsenter", f"--net=/proc/{holder.pid}/ns/net"])
        self.hub.run(
            f"link add port{host.number} type veth peer name wire netns {holder.pid}",
            f"link set port{host.number} master wire up",
        )
        host.come_up()
        return host

    def close(self):
        for holder in self._holders:
            holder.kill()
            holder.wait()
