"""PostgreSQL on two lab hosts with no witness, under a writing client and a seeded stream of faults."""

import statistics
import sys
import time
from collections import Counter

from tests.lab.host import PATIENCE
from tests.lab.postgres import config
from tests.torture import checker
from tests.torture.postgres import run as postgres
from tests.torture.priority import favour_daemons
from tests.torture.two_hosts.checker import disturbed, disturbed_primaries
from tests.torture.two_hosts.lab import MortalLab
from tests.torture.two_hosts.stream import RACE_DELAY, TIMINGS, Kind, Step, blows
from tests.torture.two_hosts.torturer import TwoHostTorturer
from tests.torture.two_hosts.watch import are_paired

ROUND = 5  # faults, at most, between two checks of everything
HOMES = {"web1": "node1", "web2": "node2"}
INTERVAL = 0.05


class Run(postgres.Run):
    PASSED = f"{postgres.Run.PASSED}\nNothing ran twice, and nothing was disturbed on a host that stayed up."

    def __init__(self):
        super().__init__(MortalLab(timings=TIMINGS, boot_time=0.2), TwoHostTorturer)
        self.torturer.is_served = self._is_served
        self.on_whole = Counter()  # the blows that found the pair whole, by kind

    def torture(self, stream, faults):
        """Stops at the first check that goes wrong."""
        torturer = self.torturer
        favour_daemons(self.lab)
        self.postgres.start(config(postgres.KEYS) + self._witnesses(), f"race_delay = {RACE_DELAY}")
        with self.writer:
            checked = -ROUND
            while torturer.faults < faults:
                blow = next(stream)
                if whole := not blow.reckless or torturer.faults >= checked + ROUND:
                    self.recover()
                    checked = torturer.faults
                else:
                    torturer.wait_out()
                    assert torturer.wait_for(self._is_paired, PATIENCE), "the hosts did not pair again"
                torturer.wait(blow.gap)
                # Until the standby is synchronous again, the role rightly waits for the primary's host.
                if torturer.land(blow._replace(lasting=blow.lasting and whole)):
                    self.on_whole[Kind.DEATH if blow.kind is Kind.AT_JOIN else blow.kind] += whole
            self.recover()

    def _witnesses(self):
        return "".join(
            f'{self.lab.witness.resource(name, interval=INTERVAL)}\n[rules.{name}-home]\ntype = "node-affinity"\n'
            f'resources = ["{name}"]\nnodes = ["{home}"]\nstrict = false\n'
            for name, home in HOMES.items()
        )

    def _is_paired(self):
        return are_paired(self.lab.hosts) and all(map(self.lab.voters, self.lab.hosts))

    def _running(self, since):
        return {copy.resource: copy.node for copy in self.lab.witness.copies() if copy.last > since}

    def _is_served(self, since):
        return self.writer.acknowledged[-1][1] > since and self._running(since).keys() == HOMES.keys()

    def _health(self):
        if not are_paired(self.lab.hosts):
            return "the hosts are not paired"
        if (running := self._running(time.time() - 4 * INTERVAL)) != HOMES:
            return f"these run: {running}"
        if (voters := [self.lab.voters(host) for host in self.lab.hosts]) != [2, 2]:
            return f"the members know of {voters} voters"
        return super()._health()

    def judge(self, primary):
        super().judge(primary)
        copies, downs = self.lab.witness.copies(), {host.name: host.downs for host in self.lab.hosts}
        self._require([*checker.ran_twice(copies), *checker.stale_tokens(copies)])
        self._require(disturbed(copies, HOMES, downs))
        self._require(disturbed_primaries(self.sampler.spells(), downs))

    def tally(self):
        torturer, hosts = self.torturer, self.lab.hosts
        for kind, count in torturer.landed.most_common():
            yield f"{count:6} {kind}" + f", {self.on_whole[kind]} of them on a whole pair" * (kind is not Kind.AT_JOIN)
        yield "Deaths during a rejoin, of the joiner and of the survivor:"
        for step in Step:
            yield f"{torturer.joins[step, True]:6} {torturer.joins[step, False]:3} {step}"
        if times := torturer.takeovers:
            spread = f"{statistics.median(times):.1f} s in the median, and at most {max(times):.1f} s"
            yield f"{len(times)} faults lasted until one host served everything, which took {spread}."
        needless = [f"{host} at {time.strftime('%T', time.localtime(at))}" for host, at in torturer.needless_fences()]
        yield f"Hosts were fenced {sum(host.bmc.switched.count('off') for host in hosts)} times."
        yield f"Fenced though healthy and on a whole cable: {', '.join(needless) or 'none'}."
        yield f"The harness switched a fenced host on {torturer.both_off} times, since the other was off too."
        yield f"{len(self.lab.witness.copies())} copies of the witnesses ran."


if __name__ == "__main__":
    sys.exit(postgres.main("two-hosts", __doc__, Run, blows, Kind, faults=200))
