"""What a long run leaves behind, as plain values: the harness's notes, etcd's elections, and all that was seen."""

import json
import re
import time
from dataclasses import asdict
from datetime import datetime

NOTE = re.compile(r"(\d{4}-\S+ \S+) \*\*\* (.*)")
LEADER = re.compile(r'"ts":"([^"]+)".*raft.node: \w+ (lost|elected) leader')


def gather(lab, torturer):
    end = time.time()
    notes = [(when, host.name, "reset") for host in lab.hosts for when in host.resets]
    for host in lab.hosts:
        notes += [(_time(stamp), host.name, text) for stamp, text in NOTE.findall(host.log())]
        for stamp, verb in LEADER.findall((host.folder / "etcd.log").read_text(errors="replace")):
            notes.append((_time(stamp), host.name, f"its etcd member has {'no' if verb == 'lost' else 'a'} leader"))
    logs = "".join((host.folder / "etcd.log").read_text(errors="replace") for host in lab.hosts)
    return {
        "end": end,
        "nodes": [host.name for host in lab.hosts],
        "notes": sorted(notes),
        "elections": sorted(map(_time, re.findall(r'"ts":"([^"]+)".*became leader at term', logs))),
        "samples": list(torturer.lookout.samples),
        "outlines": torturer.outlines,
        "landed": dict(torturer.landed),
        "hangs": torturer.hangs,
        "copies": [asdict(copy) for copy in lab.witness.copies()],
        "replication": [json.loads(line) for line in (lab.folder / "replication").read_text().splitlines()],
    }


def _time(stamp):
    return datetime.fromisoformat(stamp).timestamp()
