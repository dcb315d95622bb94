"""Debian's nginx, HAProxy, Redis and libvirt on three hosts with a real systemd, under a seeded stream of faults."""

import argparse
import json
import signal
import sys
import time
import traceback
from pathlib import Path

from tests.system import bmc
from tests.system.nspawn import wait_for
from tests.torture.outages import Kind as Cause
from tests.torture.outages import clock
from tests.torture.units import checker
from tests.torture.units.lab import ADDRESSES, FENCED, PROXY_PORT, Rack
from tests.torture.units.stream import PLANNED, WEAPONS, Kind, blows
from tests.torture.units.torturer import Torturer
from tests.torture.units.watch import Watch

ROUND = 25  # faults
PATIENCE = 45.0
PORTS = {"web-ip": 80, "proxy-ip": PROXY_PORT}


class Run:
    def __init__(self, rack, watch):
        self.rack, self.watch = rack, watch
        self.torturer = Torturer(rack, watch)
        self.effects = self.torturer.effects
        self.began = time.time()
        self.troubles = []
        self.accepted_losses = 0

    def torture(self, stream, faults, deadline):
        torturer, self.began = self.torturer, time.time()
        # It is refused until the replica runs, which in a new cluster takes join_wait.
        wait_for(lambda: self.rack.hosts[0].ok("hactl promote kv node1 --accept-loss"), "the first primary")
        assert self.recover(), "the cluster never came up"
        self.began = time.time()
        while torturer.faults < faults and time.time() < deadline:
            goal = min(faults, torturer.faults + ROUND)
            while torturer.faults < goal and time.time() < deadline:
                blow = next(stream)
                self.effects.wait(blow.gap if torturer.land(blow) else 0.1)
            self.recover()

    def recover(self):
        """Lets every fault end, and waits until all is whole. If it never is, that is a finding."""
        began, missing = time.time(), ["a fault has not ended"]
        while time.time() < began + PATIENCE:
            if self.effects.wait_out(1.0) and not (missing := list(self._amiss())):
                progress = f"{self.torturer.faults} faults; all was whole again in {time.time() - began:.1f} s"
                print(f"{time.time() - self.began:5.0f} s: {progress}", flush=True)
                self.effects.note("-", f"WHOLE: {progress}")
                return True
            self.effects.wait(0.5)
        self.troubles.append((time.time(), "the cluster did not become whole again: " + "; ".join(missing)))
        print(f"{time.time() - self.began:5.0f} s: {self.troubles[-1][1]}", flush=True)
        return False

    def _amiss(self):
        done = self.rack.hosts[0].run("hactl status --json", check=False, timeout=30)
        if done.returncode:
            yield f"hactl status exits {done.returncode}"
            return
        status = json.loads(done.stdout)
        for name, node in status["nodes"].items():
            if node["state"] != "online":
                yield f"{name} is {node['state']}: {node['reason']}"
        for name in (*checker.EXCLUSIVE, *checker.REPLICAS):
            told, seen = status["resources"][name], [host.name for host in self.watch.where(name)]
            if told["state"] != "started" or [told["node"]] != seen:
                yield f"{name} runs on {seen}, and is {told['state']} on {told['node']}: {told['reason']}"
            elif name in PORTS and (answer := self._get(name)) != told["node"]:
                yield f"a client of {name} gets {answer!r}, and not {told['node']}"
        role = status["resources"]["kv/primary"]
        if len(status["replicated"]["kv"]["primary"]["following"]) < 2:
            yield f"kv/primary lacks a follower: {role['reason']}"
        if "--accept-loss" in role["reason"] and len(self.watch.where("kv@{}")) == len(self.rack.hosts):
            self._accept_loss(role["reason"])

    def _get(self, name):
        return self.rack.out(["curl", "-s", "-m", "1", f"http://{ADDRESSES[name]}:{PORTS[name]}/"], check=False)

    def _accept_loss(self, reason):
        """Once no replica that may win has a position, the manual leaves the choice to an operator."""
        if self.effects.wait(3.0, lambda: self.watch.where("kv/primary")):
            return
        self.accepted_losses += 1
        self.effects.note("-", f"ACCEPTS A LOSS: {reason}")
        self.rack.hosts[0].run("hactl promote kv node1 --accept-loss --timeout=10s", check=False)
        ended = max(last for name, _, _, last in self.watch.copies if name == "kv/primary" and last < time.time() - 3)
        self.effects.causes.append([Cause.HELD, ended + 2, time.time(), [], ["kv/primary"]])

    def record(self, end):
        journal = [line for host in self.rack.hosts for line in _journal(host)]
        causes = [[kind, first, min(last, end), *rest] for kind, first, last, *rest in self.effects.causes]
        notes = [(when, node, f"== {text}") for when, node, text in self.effects.notes]
        seen = [(first, node, f"== seen: {name} runs") for name, node, first, _ in self.watch.copies]
        seen += [(last, node, f"== seen: {name} for the last time") for name, node, _, last in self.watch.copies]
        record = {"began": self.began, "end": end, "copies": self.watch.copies, "causes": causes}
        record["warnings"] = [line for host in self.rack.hosts for line in _journal(host, "--priority=warning")]
        return record | {"troubles": self.troubles, "story": sorted([*journal, *notes, *seen])}

    def summary(self, end):
        torturer = self.torturer
        for kind, count in torturer.landed.most_common():
            hits = [f"{torturer.hits[kind, weapon]} {weapon}" for weapon in WEAPONS if torturer.hits[kind, weapon]]
            remark = " (not counted as a fault)" if kind in PLANNED else f": {', '.join(hits)}" * bool(hits)
            yield f"{count:6} {kind}{remark}"
        runs = [name for name, *_ in self.watch.copies]
        kinds = [kind for kind, *_ in self.effects.causes]
        yield f"{torturer.faults} faults in {end - self.began:.0f} s."
        yield f"{runs.count('incoming')} migrations began, and {runs.count('kv/primary')} promotions were seen."
        yield f"{kinds.count(Cause.RESET)} resets, {kinds.count(Cause.FENCED)} fences."
        confirmed = sum("is confirmed off" in text for *_, text in self.effects.notes)
        yield f"An operator had to accept a loss {self.accepted_losses} times, and to confirm off {confirmed} times."


def _journal(host, *options):
    command = ["journalctl", f"--directory={host.root}/var/log/journal", "--output=short-unix", "--quiet", "--all"]
    when = 0.0
    for line in host.lab.out([*command, "--no-hostname", *options], check=False).splitlines():
        stamp, _, text = line.partition(" ")
        when = float(stamp) if stamp[:1].isdigit() else when  # A message may have several lines.
        yield when, host.name, text


def main():
    kinds = {kind.name.lower(): kind for kind in Kind}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="land no blow after so long")
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds, help="land only these kinds of blow")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A run that is ended still saves its record.
    path = Path(f"build/torture-units-{options.seed}.json")
    path.parent.mkdir(exist_ok=True)
    print(f"Seed {options.seed}. The record will be in {path}, and the journals beside it.", flush=True)
    with Rack() as rack, bmc.running_bmcs([rack[name] for name in FENCED]):
        with Watch(rack.hosts) as watch:
            run = Run(rack, watch)
            try:
                rack.set_up()
                deadline = time.time() + options.seconds
                run.torture(blows(options.seed, [kinds[name] for name in options.only]), options.faults, deadline)
            except (Exception, KeyboardInterrupt):
                run.troubles.append((time.time(), traceback.format_exc()))
            end = time.time()
        run.effects.let_go()
        record = run.record(end)
        path.write_text(json.dumps(record))
    path.with_suffix(".log").write_text("".join(f"{clock(at)} {node} {text}\n" for at, node, text in record["story"]))
    print(*run.summary(end), sep="\n")
    return checker.report(record)


if __name__ == "__main__":
    sys.exit(main())
