"""Migrating the stored format. It is one write, so there is no half-way."""

from hacore.cluster.formats import formats_read
from hacore.records import keys
from hacore.records.codec import newest_format
from hacrm.decide.draft import Draft


def review_format(draft: Draft) -> None:
    if draft.state.format.number >= newest_format() and keys.FORMAT not in draft.state.damaged:
        return
    formats = formats_read(draft.state)
    if not formats or draft.manager_state.founding:  # the other founders have not said yet what they read
        return
    number = min(newest_format(), *formats.values())
    if keys.FORMAT in draft.state.damaged:  # A damaged record is read as format 1, so its repair looks like a rise.
        draft.new_format = number
        draft.tell("format", f"the record of the store's format was damaged, and now says {number} again")
    elif number > draft.state.format.number:
        draft.new_format = number
        draft.tell("format", f"every node reads format {number}, so the store is now written in it")
