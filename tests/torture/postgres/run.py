"""A run of faults against PostgreSQL, in rounds, and its command line. The torture of two hosts builds on it."""

import argparse
import io
import shutil
import time
import traceback
from contextlib import redirect_stdout, suppress
from pathlib import Path

from tests.lab import isolation
from tests.lab.host import PATIENCE
from tests.lab.postgres import Postgres, Writer, config
from tests.torture.postgres import checker
from tests.torture.postgres.stream import TIMINGS
from tests.torture.postgres.torturer import NEED_HEALTH, WEAPONS, PostgresTorturer
from tests.torture.postgres.watch import Sampler
from tests.torture.priority import favour_daemons

ROUND = 10  # faults, at most, between two checks of everything
KEYS = 'check = { interval = "1s", timeout = "2s" }\nfailure_window = "10s"\nretry_delay = "1s"'
SETTINGS = "shared_buffers = 32MB\nmin_wal_size = 32MB\nmax_wal_size = 64MB\n"


class Run:
    PASSED = "No row was lost, no two servers were writable at once, and all stream."

    def __init__(self, lab, torturer=PostgresTorturer):
        self.lab = lab
        self.postgres = Postgres(lab, settings=SETTINGS)
        self.writer = Writer(interval=0.02)
        self.sampler = Sampler(lab.hosts)
        self.torturer = torturer(self.postgres)
        self.began = time.monotonic()
        self.fullest = 0

    def torture(self, stream, faults):
        """Stops at the first check that goes wrong."""
        favour_daemons(self.lab)
        self.postgres.start(config(KEYS))
        with self.writer:
            primary, checked = self.recover(), 0
            while self.torturer.faults < faults:
                blow = next(stream)
                if blow.kind in NEED_HEALTH or self.torturer.faults >= checked + ROUND:
                    primary, checked = self.recover().name, self.torturer.faults
                else:
                    if not blow.reckless:
                        self.torturer.wait_for(self._serves, 2 * TIMINGS.promise)
                    self.torturer.wait(blow.gap)
                    primary = self.sampler.last_writable()
                self.torturer.land(self.torturer.aim(blow, primary))
                self.torturer.wait(0.2)
            primary = self.recover()
        self.judge(primary)

    def _serves(self):
        return self.torturer.calm and self.writer.acknowledged[-1][1] > time.time() - 0.1

    def recover(self):
        """Let every fault end, wait for full health, and judge. Returns the primary."""
        self.torturer.wait_out()
        self._require(checker.two_writable(self.sampler.spells()))
        began = time.monotonic()
        while isinstance(primary := self._health(), str):
            assert time.monotonic() < began + PATIENCE, f"the cluster did not recover: {primary}"
            self.torturer.wait(0.3)
        took = time.monotonic() - began
        self.judge(primary)
        self.fullest = max(self.fullest, shutil.disk_usage(self.lab.folder).used)
        progress = f"{self.torturer.faults} faults, {len(self.writer.acknowledged)} rows"
        print(f"{time.monotonic() - self.began:5.0f} s: {progress}; healthy again in {took:.1f} s", flush=True)
        return primary

    def _health(self):
        """The order that ends a maintenance may have fallen into an outage, so it is given again."""
        for name in [name for name, node in self.lab.state().nodes.items() if node.maintenance]:
            self.lab.hosts[0].hactl("node", "maintenance", name, "off", "--no-wait", status=None)
            return f"{name} is in maintenance"
        if off := [host for host in self.lab.hosts if not host.on]:
            return f"{off} are off"
        found = self.postgres.health(self.lab.hosts)
        writes = self.writer.acknowledged and self.writer.acknowledged[-1][1] > time.time() - 0.2
        return found if writes or isinstance(found, str) else "the client's rows are not acknowledged"

    def judge(self, primary):
        acknowledged, names = self.writer.numbers(), [host.name for host in self.lab.hosts]

        def wrong():
            rows = {host.name: self._rows(host) for host in self.lab.hosts}
            streaming = self.postgres.streaming(self.lab[self.sampler.last_writable()])
            astray = checker.not_streaming(names, self.sampler.last_writable(), streaming)
            return [*checker.lost_rows(acknowledged, rows), *astray]

        # A standby shows a row only once it has replayed it. A row that is lost does not come back by waiting.
        if not self.torturer.wait_for(lambda: not wrong(), 20):
            self._require(wrong())
        self._require(checker.two_writable(self.sampler.spells()))
        assert any(spell.node == primary.name for spell in self.sampler.spells()), f"{primary} was never sampled"

    def _rows(self, host):
        return set(map(int, (self.postgres.sql(host, "select number from rows", check=False) or "").split()))

    def _require(self, wrong):
        assert not wrong, "\n".join(wrong)

    def tally(self):
        torturer = self.torturer
        for kind, count in torturer.landed.most_common():
            hits = [f"{torturer.hits[kind, weapon]} {weapon}" for weapon in WEAPONS if torturer.hits[kind, weapon]]
            aimed = f"; of these hit: {', '.join(hits) or 'none'}" if kind.name.startswith("AT_") else ""
            yield f"{count:6} {kind}{aimed}"

    def summary(self):
        torturer, runs = self.torturer, self.torturer.lookout.runs
        yield from self.tally()
        promotions = len({(spell.node, spell.server) for spell in self.sampler.spells()})
        yield f"{torturer.faults} faults in {time.monotonic() - self.began:.0f} s."
        yield f"{len(self.writer.acknowledged)} rows were acknowledged."
        yield f"{promotions} promotions were seen, {runs['pg_rewind']} rewinds and {runs['pg_basebackup']} clones."
        resets = sum(len(host.resets) for host in self.lab.hosts)
        yield f"{len(torturer.set_aside)} copies were moved aside, and {resets} hosts were reset."
        yield f"The hosts' disks held at most {self.fullest >> 20} MiB at a check."

    def report(self):
        for host in [host for host in self.lab.hosts if host.on][:1]:
            yield f"== hactl status on {host}\n{host.hactl('status', status=None)}"
        for host in self.lab.hosts:
            with suppress(OSError):
                yield f"== The end of the server's log on {host}"
                yield from self.postgres.log(host).splitlines()[-150:]
        yield f"== The lab's story\n{self.lab.story()}"


def main(name, description, new_run, blows, kinds, faults):
    kinds = {kind.name.lower(): kind for kind in kinds}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=faults)
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds, help="land only these kinds of fault")
    options = parser.parse_args()
    isolation.enter()
    report = Path(f"build/torture-{name}-{options.seed}.log")
    report.parent.mkdir(exist_ok=True)
    print(f"Seed {options.seed}. The report will be in {report}.", flush=True)
    run, failure = new_run(), ""
    stream = blows(options.seed, [host.name for host in run.lab.hosts], [kinds[name] for name in options.only])
    try:
        run.torture(stream, options.faults)
    except (Exception, KeyboardInterrupt):
        failure = traceback.format_exc()
    verdict = [*run.summary(), failure or run.PASSED]
    print(*verdict, sep="\n", flush=True)
    report.write_text("\n".join([*verdict, *run.report(), ""]))
    with redirect_stdout(io.StringIO()):  # The lab's own checks would print the story, which is in the report.
        run.lab.__exit__(None)
    return 1 if failure else 0
