"""Counts what a long run really did, from its evidence."""

from collections import Counter

from tests.lab.witness import Copy
from tests.torture import checker, cluster
from tests.torture.diary import Diary
from tests.torture.outages import Kind
from tests.torture.stream import PLANNED


def tally(evidence):
    landed, diary = Counter(evidence["landed"]), Diary(evidence)
    copies, causes = [Copy(**copy) for copy in evidence["copies"]], Counter(cause.kind for cause in diary.causes)
    for kind, count in landed.most_common():
        yield f"{count:6} {kind}{' (not counted as a fault)' * (kind in PLANNED)}"
    faults, takeovers = sum(count for kind, count in landed.items() if kind not in PLANNED), checker.takeovers(copies)
    yield f"{faults} faults, {len(copies)} starts, {len(takeovers)} of them in place of a lost copy elsewhere."
    migrations, promotions = sum(c.word == "migrated" for c in copies), sum(c.resource == cluster.ROLE for c in copies)
    yield f"{migrations} live migrations, {promotions} promotions and {len(diary.spans('disarming'))} disarmings."
    yield f"{causes[Kind.RESET]} resets, and {causes[Kind.FENCED]} fences by a device."
