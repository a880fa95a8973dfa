"""Folds a workspace's commits into its copy, and removes the objects that nothing needs. All of it blocks.

It works from PostgreSQL and the bucket alone, so any daemon may do it, and the workspace does not notice.
"""

import tempfile
from pathlib import Path

from computerd.cluster import forms, recovery
from computerd.cluster.archive import Archive, Head, in_parallel
from computerd.cluster.forms import Block, Damaged, Manifest, Origin
from computerd.store import format


def tidy(archive: Archive, scratch: Path) -> bool:
    """Returns whether nothing is left to do, as of when it began."""
    head = archive.head()
    if head is None:
        return True
    try:
        copy = recovery.copy_of(archive, head)
        if head.position > head.copy_position:
            copy = _compact(archive, head, copy, scratch)
            name = archive.put(copy, Origin(head.epoch, head.position))
            if not archive.replace_copy(head, name):
                return False
            head = head._replace(copy=name, copy_position=head.position)
    except Damaged:
        if (now := archive.head()) and now.copy == head.copy:
            raise
        return False  # another daemon was quicker
    archive.drop_compacted()
    return _collect(archive, head, copy)


def _compact(archive: Archive, head: Head, copy: Manifest, scratch: Path) -> Manifest:
    origin = Origin(head.epoch, head.position)
    with tempfile.TemporaryFile(dir=scratch, suffix=format.SCRATCH_SUFFIX) as file:
        overlay = recovery.Overlay(archive, file.fileno())
        overlay.lay(head, copy.position, copy.stamp, copy.file_pages)
        blocks = dict(enumerate(overlay.blocks(copy)))
        names = dict(enumerate(copy.blocks))
        changed = [index for index, block in blocks.items() if not overlay.is_unchanged(block, copy)]

        def put(index: int) -> str:
            return archive.put(Block(overlay.read(blocks[index], copy)), origin, unless=names.get(index))

        names |= dict(zip(changed, in_parallel(put, changed), strict=True))
    in_order = [names[index] for index in blocks]
    return Manifest(head.position, head.stamp, overlay.file_pages, copy.block_pages, in_order)


def _collect(archive: Archive, head: Head, copy: Manifest) -> bool:
    """Remove what no head can ever refer to again. That stays true, however late the removal comes.

    `copy` holds all of the head's commits. A later copy takes its blocks from this one, or uploads them for a
    later position. What an earlier epoch uploaded and did not commit can no longer be committed.
    """
    needed, garbage, is_done = {head.copy, *copy.blocks}, [], True
    for name in archive.objects():
        if name not in needed and (origin := forms.origin_of(name)):
            if origin.position <= head.copy_position or origin.epoch < head.epoch:
                garbage.append(name)
            else:
                is_done = False
    archive.remove(garbage)
    return is_done
