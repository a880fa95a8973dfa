"""The statements that read and change who owns a workspace."""

FIND = """
    SELECT epoch, workspaces.folder, daemons.id, advertise, staying
    FROM (SELECT count(*) AS staying FROM daemons WHERE NOT is_stopping) AS counted
        LEFT JOIN workspaces ON name = %s LEFT JOIN daemons ON daemons.id = owner
"""
CLAIM = """
    INSERT INTO workspaces (name, owner, folder) SELECT %(name)s, id, folder FROM daemons WHERE id = %(me)s
    ON CONFLICT (name) DO UPDATE
        SET owner = excluded.owner, folder = excluded.folder, epoch = nextval('epochs')
        WHERE workspaces.epoch = %(epoch)s
    RETURNING id, epoch
"""
# The row of a workspace that never came to exist goes. Its first commit may have left an object.
RELEASE = """
    WITH given AS (
        SELECT * FROM unnest(%s::text[], %s::bigint[], %s::boolean[]) AS given (name, epoch, cached)
    ), freed AS (
        UPDATE workspaces
        SET owner = NULL, epoch = nextval('epochs'), folder = CASE WHEN cached THEN folder END
        FROM given
        WHERE (workspaces.name, workspaces.epoch) = (given.name, given.epoch) AND position > 0
    ), unborn AS (
        DELETE FROM workspaces USING given
        WHERE (workspaces.name, workspaces.epoch) = (given.name, given.epoch) AND position = 0
        RETURNING workspaces.id
    )
    INSERT INTO deleted (id) SELECT id FROM unborn RETURNING id
"""
LIST = "SELECT name, bytes FROM workspaces WHERE position > 0 AND name > %s ORDER BY name LIMIT %s"
