"""Checks that the database and the bucket belong together, by two empty objects at the top of the bucket.

`cluster-ID` shows that the bucket is this cluster's: the same URL can lead each daemon somewhere else.
`cluster-ID-in-DATABASE` names the database. A restored copy of it knows the same objects, so compaction in
one of the two would delete what the other still needs.
"""

import asyncio

from computerd.cluster import schema
from computerd.cluster.bucket import Bucket
from computerd.cluster.postgres import Postgres
from computerd.config import Cluster, ConfigError
from computerd.logs import log

# A standby has the same two numbers as its primary, so a failover changes neither.
_DATABASE = """
    SELECT system_identifier || '-' || oid,
        EXISTS (SELECT FROM workspaces WHERE position > 0)
            OR EXISTS (SELECT FROM daemons WHERE expires_at > now())
    FROM pg_control_system(), pg_database WHERE datname = current_database()
"""


async def prepare_both(postgres: Postgres, bucket: Bucket, settings: Cluster) -> schema.Identity:
    """Raises ConfigError or ComputerdError unless the database and the bucket work, and belong together."""
    await asyncio.to_thread(bucket.check)  # first, since a new cluster remembers its storage
    identity = await schema.prepare(postgres, settings)
    [(database, is_in_use)] = await postgres.fetch(_DATABASE)
    found = {key for key in await asyncio.to_thread(bucket.list_top) if key.startswith("cluster-")}
    cluster_mark = f"cluster-{identity.id}"
    database_mark = f"{cluster_mark}-in-{database}"
    if is_in_use and cluster_mark not in found:
        raise ConfigError(
            f"cluster.storage: {settings.storage} lacks the object {cluster_mark}, so it is not where this "
            "cluster keeps its objects. Check the endpoint, or that the folder is shared and mounted"
        )
    for key in sorted(found - {cluster_mark, database_mark}):
        if key.startswith(cluster_mark):
            raise ConfigError(
                f"cluster.database: this is a copy of the database that uses {settings.storage}, and the two "
                "would delete each other's objects. If this one replaces the other, as after pg_upgrade, "
                f"delete the object {key} and start again"
            )
    if others := sorted(key for key in found - {cluster_mark} if "-in-" not in key):
        log.warning("another cluster has used this storage: check cluster.database", objects=others)
    for key in cluster_mark, database_mark:
        if key not in found:
            await asyncio.to_thread(bucket.put, key, b"")
    return identity
