"""`python -m tests.pacemaker FOLDER`: imports each CIB, runs the result in the simulator, and judges it by the CIB.

Nothing here may use the importer's code, or the two could share a misreading of Pacemaker.
"""

import argparse
import gc
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.pacemaker.generator import random_cib
from tests.pacemaker.importing import Refused, imported, leaks
from tests.pacemaker.verdict import Verdict, verdict_on

WORKERS = 2
SHOWN = 6  # One fault often brings many others.


def examine(xml):
    """Returns the verdict, and whether nothing is left out."""
    try:
        config, left_out, notes = imported(xml)
        verdict = verdict_on(xml, config, left_out, notes)
        return verdict._replace(faults=[*leaks(xml), *verdict.faults]), not left_out
    except Refused as refusal:
        return Verdict([f"refused: {refusal}"]), False
    except Exception:  # The other files still get their verdicts.
        return Verdict([f"crash: {traceback.format_exc()}"]), False


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.pacemaker", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of *.xml, or one file")
    parser.add_argument("--at-least", type=int, default=0, metavar="N", help="so many must have nothing left out")
    parser.add_argument("--random", type=int, default=0, metavar="N", help="make up so many CIBs")
    parser.add_argument("--seed", type=int, default=0, help="the first of their seeds")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write each failure's CIB and scenario there")
    options = parser.parse_args()
    paths = [] if not options.folder else [options.folder] if options.folder.is_file() else options.folder.glob("*.xml")
    cases = {path.stem: path.read_bytes() for path in sorted(paths)}
    cases |= {f"random-{seed}": random_cib(seed) for seed in range(options.seed, options.seed + options.random)}
    if not cases:
        parser.error("there is nothing to check: name a folder with *.xml, or give --random")
    failed = whole = 0
    with ProcessPoolExecutor(WORKERS, initializer=gc.set_threshold, initargs=(100_000, 20, 100)) as pool:
        for name, (verdict, complete) in zip(cases, pool.map(examine, cases.values()), strict=True):
            whole += complete
            if verdict.faults:
                failed += 1
                _report(name, cases[name], verdict, options.keep)
    print(f"{whole} have nothing left out" + (f", but {options.at_least} must" if whole < options.at_least else ""))
    print(f"{len(cases) - failed} passed, {failed} failed")
    return int(failed > 0 or whole < options.at_least)


def _report(name, xml, verdict, folder):
    more = [f"and {len(verdict.faults) - SHOWN} more"] if len(verdict.faults) > SHOWN else []
    print(f"FAILED {name}", *verdict.faults[:SHOWN], *more, sep="\n  ", flush=True)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.xml").write_bytes(xml)
        (folder / f"{name}.toml").write_text(verdict.scenario)


if __name__ == "__main__":
    sys.exit(main())
