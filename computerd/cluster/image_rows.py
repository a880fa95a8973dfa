"""The statements about images. Clocks appear in them only because an image is a cache."""

KEPT_PER_SESSION = 3
_ITS = "image_uses.workspace = %(workspace)s AND session = %(session)s"
_IS_COMING_OR_THERE = "(digests IS NOT NULL OR used_at > now() - interval '3 seconds')"

# Unless the session has one that is less than %(lead)s milliseconds behind.
ANNOUNCE = f"""
    WITH announced AS (
        INSERT INTO images
        SELECT %(id)s, id, %(seal)s, %(cells)s, %(ticks)s, %(milliseconds)s, %(bytes)s FROM workspaces
        WHERE id = %(workspace)s AND NOT EXISTS (
            SELECT FROM image_uses JOIN images ON id = image
            WHERE {_ITS} AND {_IS_COMING_OR_THERE} AND milliseconds > %(milliseconds)s - %(lead)s::bigint
        )
        RETURNING id
    )
    INSERT INTO image_uses SELECT %(workspace)s, %(session)s, id FROM announced RETURNING image
"""
STILL_COMING = "UPDATE images SET used_at = now() WHERE id = ANY(%(ids)s)"
FINISH = """
    UPDATE images SET digests = %(digests)s, bytes = %(bytes)s, used_at = now() WHERE id = %(id)s RETURNING id
"""
GIVE_UP = """
    WITH unused AS (DELETE FROM image_uses WHERE image = %(id)s)
    UPDATE images SET digests = '' WHERE id = %(id)s
"""
# Older images are for rewinds and forks. Those stay that save the most replay.
THIN = f"""
    DELETE FROM image_uses WHERE {_ITS} AND image IN (
        SELECT id FROM image_uses JOIN images ON id = image WHERE {_ITS} AND digests IS NOT NULL
        WINDOW in_order AS (ORDER BY milliseconds)
        ORDER BY lead(id) OVER in_order IS NULL DESC,
            milliseconds - coalesce(lag(milliseconds) OVER in_order, 0) DESC
        OFFSET {KEPT_PER_SESSION}
    )
"""
SHARE = f"""
    INSERT INTO image_uses
    SELECT %(workspace)s, %(copy)s, id FROM image_uses JOIN images ON id = image
    WHERE {_ITS} AND cells <= coalesce(%(cells)s::bigint, cells)
    ON CONFLICT DO NOTHING
"""
CLEAR = f"DELETE FROM image_uses USING images WHERE id = image AND {_ITS} AND cells > %(beyond)s RETURNING id"
REMOVE = f"DELETE FROM image_uses USING images WHERE id = image AND {_ITS} AND seal = %(seal)s RETURNING id"
OF_SESSION = f"""
    SELECT cells, ticks, milliseconds, seal, bytes FROM image_uses JOIN images ON id = image
    WHERE {_ITS} AND {_IS_COMING_OR_THERE} ORDER BY cells, ticks
"""
TAKE = f"""
    WITH found AS (
        SELECT id, bytes, digests FROM image_uses JOIN images ON id = image
        WHERE {_ITS} AND seal = %(seal)s AND {_IS_COMING_OR_THERE} ORDER BY digests IS NULL LIMIT 1
    ), used AS (
        UPDATE images SET used_at = now() WHERE id = (SELECT id FROM found WHERE digests IS NOT NULL)
    )
    SELECT * FROM found
"""
# The least recently used go first.
FIT_BUDGET = """
    DELETE FROM image_uses WHERE image IN (
        SELECT id FROM (
            SELECT id, sum(bytes) OVER (ORDER BY used_at DESC, id) AS total FROM images
            WHERE digests IS NOT NULL AND id IN (SELECT image FROM image_uses)
        ) AS counted WHERE total > %(most)s
    )
"""
UNWANTED = """
    SELECT workspace, id FROM images
    WHERE digests IS NOT NULL AND NOT EXISTS (SELECT FROM image_uses WHERE image = id)
        OR digests IS NULL AND used_at < now() - interval '10 minutes'
    LIMIT 100
"""
FORGET = "DELETE FROM images WHERE id = %(id)s"
