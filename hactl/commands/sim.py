"""`hactl sim`."""

import secrets

import click
from msgspec import UNSET, Struct, UnsetType

from hacore.config.mistakes import InvalidConfig, Mistake
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure
from hactl.cli.output import Styled, Tone
from hactl.commands.words import counted
from hactl.sim.history import Happening, RunProblem
from hactl.sim.random.batch import FailedSeed, run_batch
from hactl.sim.runner import RunOutcome, StepOutcome, run_scenario
from hactl.sim.scenario.keys import MAX_SEED
from hactl.sim.scenario.model import Scenario
from hactl.sim.scenario.reader import read_scenario
from hactl.sim.timeline import print_problems, print_timeline, print_verdict

MOST_FAILURES = 10  # A random batch ends after this many failures.


class Simulated(Struct):
    """One file gives `file` to `problems`. Several give `scenarios`. --random gives `seed`, `histories`, `failures`."""

    ok: bool
    file: str | UnsetType = UNSET
    seed: int | UnsetType = UNSET
    steps: list[StepOutcome] | UnsetType = UNSET
    events: list[Happening] | UnsetType = UNSET
    problems: list[RunProblem] | UnsetType = UNSET
    scenarios: list[RunOutcome] | UnsetType = UNSET
    histories: int | UnsetType = UNSET
    failures: list[FailedSeed] | UnsetType = UNSET


@command(output=Simulated, simulated=False)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False))
@click.option("--random", "count", metavar="COUNT", type=click.IntRange(1, 10**9), help="Make up this many histories.")
@click.option("--seed", metavar="N", type=click.IntRange(0, MAX_SEED // 2), help="One seed always gives one history.")
@click.option("--jobs", metavar="N", type=click.IntRange(1, 1024), help="Processes for --random. Default: one a core.")
@click.option("-v", "--verbose", is_flag=True, help="Show every line that every daemon logs.")
@click.option("-q", "--quiet", is_flag=True, help="Show only the verdicts.")
def sim(
    call: Call,
    files: tuple[str, ...],
    count: int | None,
    seed: int | None,
    jobs: int | None,
    verbose: bool,
    quiet: bool,
) -> Simulated:
    """Run scenario files: the real daemons and commands, on simulated hosts and a virtual clock.

    A scenario is a cluster config with a [sim] table. Nothing on this machine is touched. The exit status is 1 if a
    check fails, or if a resource ever runs twice.
    """
    if bool(files) == bool(count):
        raise Failure("Give either scenario files or --random COUNT. See `hactl sim --help`.", Exit.USAGE)
    if count:
        result = _run_random(call, count, secrets.randbelow(10**9) if seed is None else seed, jobs, quiet)
    else:
        result = _run_files(call, _read_all(files), seed, verbose, quiet)
    if not result.ok:
        raise Failure("", document=result)
    return result


def _read_all(files: tuple[str, ...]) -> list[Scenario]:
    scenarios: list[Scenario] = []
    mistakes: list[Mistake] = []
    for file in files:
        try:
            scenarios.append(read_scenario(file))
        except InvalidConfig as invalid:
            mistakes += invalid.mistakes
    if mistakes:
        raise InvalidConfig(mistakes)
    return scenarios


def _run_files(call: Call, scenarios: list[Scenario], seed: int | None, verbose: bool, quiet: bool) -> Simulated:
    outcomes = []
    for scenario in scenarios:
        run = run_scenario(scenario, seed)
        outcomes.append(run.outcome)
        if not quiet:
            print_timeline(call.out, scenario, run, verbose=verbose)
        print_verdict(call.out, run)
        if not quiet and scenario is not scenarios[-1]:
            call.out.line()
    if len(outcomes) == 1:
        one = outcomes[0]
        return Simulated(one.ok, one.file, one.seed, one.steps, one.events, one.problems)
    failed = sum(not outcome.ok for outcome in outcomes)
    call.out.line(f"{len(outcomes) - failed} of {len(outcomes)} scenarios passed.")
    return Simulated(not failed, scenarios=outcomes)


def _run_random(call: Call, count: int, seed: int, jobs: int | None, quiet: bool) -> Simulated:
    call.out.line(f"Seeds {seed} to {seed + count - 1}.")
    done, failures = 0, []
    for finding in run_batch(range(seed, seed + count), jobs):
        done += 1
        if finding is None:
            continue
        failures.append(finding)
        call.out.line(Styled("FAILED", Tone.BAD), f"  hactl sim --random 1 --seed {finding.seed}")
        print_problems(call.out, finding.problems)
        if not quiet and len(failures) == 1:
            call.out.line("\n# This scenario file repeats it.")
            call.out.verbatim(f"{finding.scenario}# End of the scenario file.\n\n")
        if len(failures) == MOST_FAILURES:
            break
    histories = f"{done} random {'history' if done == 1 else 'histories'}"
    if failures:
        call.out.line(Styled(f"{counted(len(failures), 'failure')} in {histories}.", Tone.BAD))
    else:
        call.out.line(Styled(f"{histories}: no double start, no needless reset, nothing stuck.", Tone.GOOD))
    return Simulated(not failures, seed=seed, histories=done, failures=failures)
