"""Prints a run's history for people."""

from collections.abc import Sequence

from hactl.cli.output import Output, Styled, Tone
from hactl.sim.history import Fault, RunProblem, Voice
from hactl.sim.runner import Run
from hactl.sim.scenario.model import Scenario

TONES = {
    Voice.STEP: Tone.STRONG,
    Voice.HOST: Tone.BUSY,
    Voice.LOG: Tone.PLAIN,
    Voice.WARNING: Tone.WARNING,
    Voice.PASSED: Tone.GOOD,
    Voice.FAILED: Tone.BAD,
    Voice.DETAIL: Tone.FAINT,
}


def print_timeline(out: Output, scenario: Scenario, run: Run, *, verbose: bool) -> None:
    out.line(Styled(scenario.name, Tone.STRONG), f": {scenario.description}" if scenario.description else "")
    verbose |= any(problem.kind is Fault.BUG for problem in run.outcome.problems)
    lines = [line for line in run.history.lines if verbose or line.voice is not Voice.DETAIL]
    width = max((len(line.source) for line in lines), default=0)
    for line in lines:
        tone, lead = TONES[line.voice], f"{line.time:9.3f}  "
        text = f"FAILED: {line.text}" if line.voice is Voice.FAILED else line.text
        text = text.replace("\n", "\n" + " " * (len(lead) + width + 2))
        out.line(Styled(lead, Tone.FAINT), Styled(f"{line.source:{width}}  {text}", tone))


def print_verdict(out: Output, run: Run) -> None:
    outcome = run.outcome
    if outcome.ok:
        out.line(Styled("ok", Tone.GOOD), f"      {outcome.file}")
        return
    out.line(Styled("FAILED", Tone.BAD), f"  {outcome.file} (seed {outcome.seed})")
    print_problems(out, outcome.problems)


def print_problems(out: Output, problems: Sequence[RunProblem]) -> None:
    for problem in problems:
        out.line(f"        at {problem.time:.3f}s: {problem.text}")
