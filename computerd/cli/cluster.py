"""`computerd cluster`. Its commands go to PostgreSQL themselves, so they work while no daemon runs."""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from computerd import paths
from computerd.cli import common
from computerd.cli.serve import PATH

if TYPE_CHECKING:
    from computerd.cluster.adoption import Adopted
    from computerd.cluster.postgres import Postgres
    from computerd.config import Cluster

config_option = click.option(
    "--config",
    "config_file",
    type=PATH,
    help="A daemon's TOML file, with [cluster]. Default: ~/.config/computerd/config.toml.",
)


@click.group()
def cluster() -> None:
    """See a cluster, or move a state folder into it."""


@contextlib.contextmanager
def _connected(config_file: Path | None) -> Iterator[tuple["Postgres", "Cluster"]]:
    from computerd import config  # here, so that --help need not load it

    try:
        with common.reporting():
            config_file = config_file or paths.config_file()
            if not (settings := config.load(config_file).cluster):
                where = config_file or "the configuration"
                raise common.BadInput(f"{where} has no [cluster]: give a daemon's file with --config")
            try:
                from computerd.cluster.postgres import Postgres
            except ImportError:
                advice = "install them with `pip install 'computerd[cluster]'`"
                raise common.Failure(f"[cluster] needs its drivers: {advice}") from None
            with contextlib.closing(Postgres(settings)) as postgres:
                yield postgres, settings
    except config.ConfigError as error:
        raise common.Failure(str(error)) from None


@cluster.command()
@config_option
@common.json_option
def status(config_file: Path | None, as_json: bool) -> None:
    """Show the daemons, and how much is stored.

    A daemon is "silent" from the end of its lease until another has taken its workspaces.
    """
    with _connected(config_file) as (postgres, _):
        from computerd.cluster import overview

        found = overview.status(postgres)
    if as_json:
        return common.print_json(found)
    facts = {
        "storage": found["storage"],
        "workspaces": f"{found['workspaces']:,}, of {found['workspace_bytes']:,} bytes",
        "images": f"{found['image_bytes']:,} bytes",
        "database": f"{found['database_bytes']:,} bytes, {found['uncompacted_commits']:,} commits to compact",
        "standbys": found["synchronous_standbys"] or "none is synchronous: a failover could lose answers",
    }
    common.say("\n".join(f"{name:12}{fact}" for name, fact in facts.items()) + "\n")
    rows = [(each["advertise"], each["state"], each["workspaces"], each["id"]) for each in found["daemons"]]
    common.print_table(("DAEMON", "STATE", "OWNS", "ID"), rows)


@cluster.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@config_option
@common.json_option
def workspaces(names: tuple[str, ...], config_file: Path | None, as_json: bool) -> None:
    """Show which daemon owns each workspace.

    One that is not in use has no owner.
    """
    with _connected(config_file) as (postgres, _):
        from computerd.cluster import overview

        found = overview.workspaces(postgres, list(names))
    if as_json:
        return common.print_json(found)
    rows = [
        (each["name"], each["owner"] or "-", each["epoch"], f"{each['bytes']:,}", each["uncompacted_commits"])
        for each in found
    ]
    common.print_table(("WORKSPACE", "OWNER", "EPOCH", "BYTES", "TO COMPACT"), rows)


@cluster.command()
@click.option("--state-dir", type=PATH, help="The folder to move in. Default: ~/.local/state/computerd.")
@config_option
@click.option(
    "--rename", type=(str, str), multiple=True, metavar="OLD NEW", help="Give a workspace a new name."
)
@click.option(
    "--skip", multiple=True, metavar="NAME", help="Leave a workspace out, with its grants and tokens."
)
def adopt(
    state_dir: Path | None,
    config_file: Path | None,
    rename: tuple[tuple[str, str], ...],
    skip: tuple[str, ...],
) -> None:
    """Move one machine's state folder into the cluster.

    Stop that machine's daemon first. The cluster's may keep running. Workspaces, waiting cells, grants and
    tokens all move, and an administrator's token then opens the whole cluster.

    It never replaces a workspace of the cluster. The data also stays in the folder, which is marked so that
    no daemon serves it alone. If the command is interrupted, run it again.
    """
    with _connected(config_file) as (postgres, settings):
        from computerd.cluster import adoption, storage_mark
        from computerd.cluster.bucket import Bucket

        folder = adoption.open_folder((state_dir or paths.state_dir()).absolute())
        bucket = Bucket(settings)
        identity = asyncio.run(storage_mark.prepare_both(postgres, bucket, settings))
        for adopted in adoption.Adoption(folder, postgres, bucket, identity.id).run(dict(rename), skip):
            common.say(_described(adopted))
    common.say(f"Done. The old data is still in {folder.path}, which only a cluster's daemon can now use.")


def _described(adopted: "Adopted") -> str:
    who = adopted.old_name or "(administrators)"
    if adopted.was_there:
        return f"{who}: moved already"
    parts = [
        f"{adopted.bytes:,} bytes" if adopted.bytes else "",
        "its grants" if adopted.has_grants else "",
        f"{adopted.tokens} token{'s' * (adopted.tokens > 1)}" if adopted.tokens else "",
    ]
    renamed = "" if adopted.name == adopted.old_name else f", as {adopted.name}"
    return f"{who}: moved {', '.join(filter(None, parts)) or 'nothing'}{renamed}"
