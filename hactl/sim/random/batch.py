"""Runs many made-up histories, on several cores."""

import os
import signal
from collections.abc import Iterator

from msgspec import Struct

from hactl.sim.history import RunProblem
from hactl.sim.runner import run_scenario
from hactl.sim.scenario.reader import parse_scenario

WORTH_A_PROCESS = 8  # It takes this many histories to make another process worthwhile.


class FailedSeed(Struct):
    seed: int
    problems: list[RunProblem]
    scenario: str  # This is the text of a file that repeats the failure.


def try_seed(seed: int) -> FailedSeed | None:
    from hactl.sim.random.generator import make_up  # A run of a scenario file would load it for nothing.

    text = make_up(seed)
    outcome = run_scenario(parse_scenario(f"seed-{seed}.toml", text)).outcome
    return None if outcome.ok else FailedSeed(seed, outcome.problems, text)


def run_batch(seeds: range, jobs: int | None = None) -> Iterator[FailedSeed | None]:
    """Yields one result for each seed, in their order."""
    jobs = min(jobs or len(os.sched_getaffinity(0)), len(seeds) // WORTH_A_PROCESS)
    if jobs <= 1:
        yield from map(try_seed, seeds)
        return
    import multiprocessing

    with multiprocessing.Pool(jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from pool.imap(try_seed, seeds)
