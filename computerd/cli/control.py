"""Commands about the daemon itself. None of them starts one."""

import asyncio
import contextlib
import dataclasses
import os
import select

import click

from computerd import paths, pidfd, rpc
from computerd.cli import common
from computerd.client import Client
from computerd.client.address import Address, Endpoint
from computerd.client.results import DaemonInfo
from computerd.errors import Disconnected

EXIT_SECONDS = 30  # from closing its connections to its exit


@click.command()
@common.address_options
@common.json_option
def status(address: Address, as_json: bool) -> None:
    """Show the daemon's load and its sandbox layers.

    Exits 3 if no daemon is running, and does not start one.
    """
    found = common.run(address, Client.status, start=False)
    if isinstance(address, Endpoint):
        where = {"url": str(address)}
    else:
        candidates = [address] if address else paths.sockets()
        where = {"socket": os.path.realpath(next(filter(os.path.exists, candidates), candidates[0]))}
    if as_json:
        common.print_json({**dataclasses.asdict(found), **where})
        return
    layers = [
        f"{name}: on" if on else f"{name}: OFF ({found.sandbox_problems[name]})"
        for name, on in found.sandbox.items()
    ]
    facts = {
        "version": found.version,
        "pid": found.pid,
        **where,
        "state folder": found.state_dir,
        "runtime": found.runtime,
        "connections": found.connections,
        "open workspaces": found.open_workspaces,
        "isolates": found.isolates,
        "sandbox": f"\n{'':17}".join(layers),
    }
    if found.daemons:
        facts["cluster"] = f"\n{'':17}".join(map(_described, found.daemons))
    common.say("\n".join(f"{name:17}{fact}" for name, fact in facts.items()))


def _described(daemon: DaemonInfo) -> str:
    remarks = ", this one" * daemon.is_this + ", stopping" * daemon.stopping
    return f"{daemon.advertise} owns {daemon.workspaces}{remarks}"


@click.command()
@common.address_options
def reload(address: Address) -> None:
    """Make the daemon read its configuration again.

    If the file cannot be used as a whole, the old configuration stays, and this says why and exits 1.
    SIGHUP does the same, and says why in the daemon's log. Exits 3 if no daemon is running.
    """
    common.run(address, Client.reload, start=False)


@click.command()
@common.address_options
def stop(address: Address) -> None:
    """Stop the daemon, and wait until it is gone.

    It first finishes the cells that it has accepted. Sessions lose nothing. Exits 3 if none is running.
    """
    pid = common.run(address, _stop, start=False)
    if not isinstance(address, Endpoint):  # that pid may be another machine's
        with contextlib.suppress(OSError):  # gone already, or in a container of its own
            process = pidfd.open(pid)
            select.select([process], [], [], EXIT_SECONDS)
            os.close(process)


async def _stop(client: Client) -> int:
    pid = (await client.status()).pid
    with contextlib.suppress(Disconnected):  # it may be gone before its answer
        await client.stop()
    while not client.closed:
        await asyncio.sleep(0.01)
    return pid


@click.command()
@click.option("--path", "only_path", is_flag=True, help="Print where the file is instead.")
def schema(only_path: bool) -> None:
    """Print the Cap'n Proto schema, for other languages.

    \b
      computerd schema > computer.capnp && capnp compile -oc++ computer.capnp
    """
    path = (rpc.SCHEMAS / "computer.capnp").resolve()
    click.echo(os.fsencode(path) + b"\n" if only_path else path.read_bytes(), nl=False)
