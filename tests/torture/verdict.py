"""Judges the evidence of a long run. `python -m tests.torture.verdict build/torture-1.json` does so again, offline."""

import argparse
import json
import sys
from pathlib import Path

from tests.lab.witness import Copy
from tests.torture import checker, outages, role_checker
from tests.torture.cluster import TIMINGS
from tests.torture.diary import Diary
from tests.torture.outages import Kind
from tests.torture.outages.reach import Reach
from tests.torture.tally import tally


def report(evidence):
    """Prints the tally and the findings, and returns the exit status."""
    wrong = findings(evidence)
    clean = "No overlap, no stale primary, and no reset, fence or outage that a fault does not explain."
    print(*tally(evidence), *wrong, f"{len(wrong)} findings." if wrong else clean, sep="\n")
    return int(bool(wrong))


def findings(evidence):
    """Everything that is wrong, as sentences."""
    diary, copies = Diary(evidence), [Copy(**copy) for copy in evidence["copies"]]
    exclusive = [copy for copy in copies if "@" not in copy.resource]
    resets = {node: [c.first for c in diary.causes if c.kind is Kind.RESET and node in c.nodes] for node in diary.nodes}
    # The target of a migration is reset if it loses its lock. One that is cut off does not hear that it is over.
    hangs = [checker.Hang(*hang) for hang in evidence["hangs"]]
    for (_, node, action, _), before, _, after in diary.spans("order"):
        if action == "receive":
            cut_off = any(c.kind is Kind.CUT and node in c.nodes and c.first <= after <= c.last for c in diary.causes)
            hangs.append(checker.Hang(node, before, after + cut_off * TIMINGS.lock_timeout))
    reach = Reach([cause for cause in diary.causes if not cause.resources], diary.terms)
    causes = [*diary.causes, *role_checker.unfit(copies, evidence["replication"], diary.nodes, diary.end)]
    timed = [
        *outages.unexplained(copies, causes, diary.ties, diary.terms, diary.end),
        *role_checker.verdicts(copies, evidence["replication"], reach.storeless, diary.causes),
        *started_while_disarmed(exclusive, diary.causes),
        *_fenced_for_nothing(diary),
    ]
    return [*checker.verdicts(exclusive, resets, hangs), *(_worded(finding, diary) for finding in sorted(timed))]


def started_while_disarmed(copies, causes):
    for cause in (cause for cause in causes if cause.kind is Kind.DISARMED):
        for copy in copies:
            if copy.node in cause.nodes and cause.first < copy.first < cause.last:
                yield outages.Finding(
                    copy.first, "start", f"{copy.resource} started on {copy.node}, which was disarmed"
                )


def _fenced_for_nothing(diary):
    owned = [(w[1], before, after) for w, before, _, after in diary.spans("order") if "@" not in w[0]]
    for cause in (cause for cause in diary.causes if cause.kind is Kind.FENCED):
        node, when = cause.nodes[0], cause.first
        if not any(on == node and first < when < last + diary.terms.promise for on, first, last in owned):
            yield outages.Finding(when, "power", f"fence of {node}, which owned nothing exclusive")


def _worded(finding, diary):
    old = diary.on_release(finding.when)
    managers = [node for (node,), before, _, after in diary.spans("manager") if before < finding.when < after]
    return f"{finding} [on the release: {', '.join(old)}; manager: {', '.join(managers)}]" if old else str(finding)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evidence", type=Path)
    parser.add_argument("--without", metavar="TIME", help="as if the fault that the log notes at TIME had not happened")
    options = parser.parse_args()
    evidence = json.loads(options.evidence.read_text())
    # A note's time has whole milliseconds, which a float may fall just short of.
    notes = [note for note in evidence["notes"] if outages.clock(note[0] + 1e-4) != options.without]
    if options.without and notes == evidence["notes"]:
        parser.error(f"no line with *** has the time {options.without}")
    sys.exit(report(evidence | {"notes": notes}))


if __name__ == "__main__":
    main()
