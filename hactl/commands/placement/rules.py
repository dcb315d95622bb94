"""`hactl rules`."""

from msgspec import Struct

from hacore.cluster.bans import ban_rules
from hacore.cluster.state import State
from hacore.config.model import NodeAffinity, Rule, Stack
from hacrm.decide.planning.problem import problem_of
from hacrm.placement.explain.audit import RuleState, audit
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.output import Output, Styled, Tone
from hactl.client.reading import read_state
from hactl.wording import listed

_TONES = {RuleState.KEPT: Tone.GOOD, RuleState.UNMET: Tone.WARNING, RuleState.BROKEN: Tone.BAD}


class RuleStatus(Struct):
    type: str
    strict: bool
    resources: list[str]
    state: RuleState
    reason: str
    meaning: str = ""


class Rules(Struct):
    rules: dict[str, RuleStatus]


@command(output=Rules)
async def rules(call: Call) -> Rules:
    """List the rules, those that groups imply included, and say whether each is kept."""
    show(call.out, found := rules_of(await read_state(await call.host())))
    return found


def rules_of(state: State) -> Rules:
    rule_states = audit(problem_of(state, state.manager_state.time))
    every: dict[str, Rule] = {**ban_rules(state), **state.catalog.rules, **state.config.rules}
    found = Rules({})
    for name, rule in sorted(every.items()):
        # `beside` keeps the layers of a stack together where replicas leave it without a rule for the solver.
        rule_state, reason = rule_states.get(name, (RuleState.KEPT if rule.enabled else RuleState.DISABLED, ""))
        strict = isinstance(rule, Stack) or rule.strict
        kind, meaning = (
            rule.__struct_config__.tag,
            f"{listed(rule.resources)} {'must' if strict else 'should'} {_demand(rule)}",
        )
        found.rules[name] = RuleStatus(str(kind), strict, list(rule.resources), rule_state, reason, meaning)
    return found


def show(out: Output, found: Rules) -> None:
    rows = [
        (
            name,
            Styled(each.state, _TONES.get(each.state, Tone.FAINT)),
            ": ".join(filter(None, (each.meaning, each.reason))),
        )
        for name, each in found.rules.items()
    ]
    if rows:
        out.table(("rule", "state", "meaning"), rows)
    else:
        out.line("There are no rules.")


def _demand(rule: Rule) -> str:
    if isinstance(rule, Stack):
        return "run on one node, in this order"
    if isinstance(rule, NodeAffinity):
        if rule.selector:
            return f"run where {' or '.join(rule.selector)}"
        return f"run on {', '.join(sorted(rule.nodes, key=lambda node: -rule.nodes[node]))}"
    place = rule.topology or "node"
    return f"share one {place}" if rule.affinity == "positive" else f"not share a {place}"
