"""A request is carried out only if it is known to be fresh, so that one whose sender has died cannot fire later.

Any other is answered as expired. A command that still waits then asks again, which proves that it is alive.
"""

from hacore.records import keys
from hacore.records.requests import Answer
from hacrm.decide.draft import Draft
from hacrm.decide.facts import Facts

TRUSTED_FOR = 10.0  # However long its timeout, an older request has to be made again.

EXPIRED = Answer(False, "the request has expired, and nothing was changed", expired=True)


def expire_requests(draft: Draft, facts: Facts) -> None:
    for each, request in sorted(draft.state.requests.items()):
        if request.timeout is None:
            continue  # An older hactl would not ask again.
        # The sender's revision may be one from before the store was wiped.
        seen = min(request.seen_revision, draft.state.revisions[keys.REQUESTS + each] - 1)
        sent_after = max((mark.time for mark in facts.store_marks if mark.revision < seen), default=float("-inf"))
        if (age := facts.now - sent_after) > min(request.timeout, TRUSTED_FOR):
            draft.answers[each] = EXPIRED
        if age > TRUSTED_FOR:
            author = request.shown_author
            text = f"a request from {author} may be old, and is dropped; a command that still waits asks again"
            draft.tell("request-expired", text)
