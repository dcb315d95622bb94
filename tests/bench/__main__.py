"""`make bench [ROWS="move idle"]`: runs the jobs that those rows need, and prints a Markdown table.

SIDES="hacrm-postgres patroni-postgres-tuned" runs only those of the jobs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from math import floor, log10
from pathlib import Path
from statistics import median

from tests.bench.rows import OWN_WALLS, ROWS, SIDE_BY_SIDE
from tests.lab import isolation

SIMULATED = "scale-sim"  # it prints a report of its own
GROUPS = [*dict.fromkeys(row.group for row in ROWS), SIMULATED]
STAGGER = 1.5  # starting is what takes CPU


def main(groups):
    if unknown := [group for group in groups if group not in GROUPS]:
        sys.exit(f"There is no row named {unknown[0]}. Choose from: {' '.join(GROUPS)}")
    rows, results = [row for row in ROWS if row.group in groups], {}
    jobs = list(dict.fromkeys(job for row in rows for job in row.jobs))
    sides = os.environ.get("SIDES", "").split() or jobs
    if unknown := [side for side in sides if side not in jobs]:
        sys.exit(f"These rows have no side named {unknown[0]}. Choose from: {' '.join(jobs)}")
    rows = [row if row.jobs[-1] in sides else row._replace(theirs=None, share=None, ahead=None) for row in rows]
    rows = [row for row in rows if row.jobs[0] in sides]
    with tempfile.TemporaryDirectory() as folder:
        for wave in waves_of(sides):
            results |= run_side_by_side(wave, Path(folder))
    lines = [line_of(row, results) for row in rows]
    if rows:
        print("\n| Work | Pacemaker | hacrm | Ratio | Target |\n|---|---|---|---|---|", *lines, sep="\n", flush=True)
    well = not any("**" in line for line in lines) and {name.partition("/")[0] for name in results} == set(sides)
    if SIMULATED in groups:
        simulation = ["pytest", "-q", "-s", "-p", "no:cacheprovider", Path(__file__).with_name("test_scale_sim.py")]
        well &= subprocess.run([sys.executable, "-m", *simulation]).returncode == 0
    return 0 if well else 1


def waves_of(jobs):
    shared = [[job for job in wave if job in jobs] for wave in SIDE_BY_SIDE]
    return [*filter(None, shared), *([job] for job in jobs if not any(job in wave for wave in shared))]


def run_side_by_side(jobs, folder):
    """Samples by JOB/NAME. A job that fails gives none, and its output is shown."""
    began, children, results = time.monotonic(), {}, {}
    for job in jobs:
        time.sleep(STAGGER if children else 0)
        module = "tests.bench.postgres" if "postgres" in job else "tests.bench.jobs"
        command = [sys.executable, "-m", module, job, str(folder / job)]
        children[job] = subprocess.Popen(command if job in OWN_WALLS else isolation.walled(command))
    for job, child in children.items():
        if child.wait() == 0:
            results |= {f"{job}/{name}": samples for name, samples in json.loads((folder / job).read_text()).items()}
    print(f"{time.monotonic() - began:4.0f} s  {' '.join(jobs)}", flush=True)
    for name, samples in results.items():
        print(f"        {name}: {' '.join(map(rounded, samples))}", flush=True)
    return results


def line_of(row, results):
    if any(side not in results for side in (row.ours, row.theirs) if side):
        return f"| {row.work} | | **failed** | | |"
    ours, theirs = results[row.ours], results.get(row.theirs)
    ratio = f"{median(ours) / median(theirs):.2g}" if theirs else ""
    most = row.share * median(theirs) if row.share else row.most
    target = f"ratio {row.share:.2g}" if row.share else f"{row.most:.3g} {row.unit}" if row.most else ""
    if most is not None and median(ours) > most:
        target += ": **missed**"
    if row.ahead:
        wins = sum(our < their for our, their in zip(ours, theirs, strict=True))
        target = f"ahead in {row.ahead} of 5: {'**missed**, at ' * (wins < row.ahead)}{wins}"
    return f"| {row.work} | {figure(theirs, row.unit)} | {figure(ours, row.unit)} | {ratio} | {target} |"


def figure(samples, unit):
    if not samples:
        return ""
    spread = f" ({rounded(min(samples))} to {rounded(max(samples))})" if len(samples) > 1 else ""
    return f"{rounded(median(samples))} {unit}{spread}".replace(" %", "%")


def rounded(number):
    """To three digits, and to no more than a thousandth."""
    return f"{number:.{min(max(2 - floor(log10(abs(number) or 1)), 0), 3)}f}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or GROUPS))
