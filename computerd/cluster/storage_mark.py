"""One empty object shows that a bucket is the cluster's. The same URL can lead each daemon somewhere else."""

import asyncio

from computerd.cluster import schema
from computerd.cluster.bucket import Bucket
from computerd.cluster.postgres import Postgres
from computerd.config import Cluster, ConfigError

_IS_IN_USE = """
    SELECT EXISTS (SELECT FROM workspaces WHERE position > 0)
        OR EXISTS (SELECT FROM daemons WHERE expires_at > now())
"""


async def prepare_both(postgres: Postgres, bucket: Bucket, settings: Cluster) -> schema.Identity:
    """Raises ConfigError or ComputerdError unless the database and the bucket work, and belong together."""
    await asyncio.to_thread(bucket.check)  # first, since a new cluster remembers its storage
    identity = await schema.prepare(postgres, settings)
    [(is_in_use,)], key = await postgres.fetch(_IS_IN_USE), f"cluster-{identity.id}"
    if await asyncio.to_thread(bucket.get, key) is None:
        if is_in_use:
            raise ConfigError(
                f"cluster.storage: {settings.storage} lacks the object {key}, so it is not where this "
                "cluster keeps its objects. Check the endpoint, or that the folder is shared and mounted"
            )
        await asyncio.to_thread(bucket.put, key, b"")
    return identity
