"""`hactl rules`."""

from msgspec import Struct

from hacore.cluster.bans import ban_rules
from hacore.config.model import NodeAffinity, Rule, Stack
from hacrm.decide.planning.problem import problem_of
from hacrm.placement.explain.audit import RuleState, audit
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.output import Styled, Tone
from hactl.client.reading import read_state
from hactl.wording import listed

_TONES = {RuleState.KEPT: Tone.GOOD, RuleState.UNMET: Tone.WARNING, RuleState.BROKEN: Tone.BAD}


class RuleStatus(Struct):
    type: str
    strict: bool
    resources: list[str]
    state: RuleState
    reason: str


class Rules(Struct):
    rules: dict[str, RuleStatus]


@command(output=Rules)
async def rules(call: Call) -> Rules:
    """List the rules, those that groups imply included, and say whether each is kept."""
    state = await read_state(await call.host())
    rule_states = audit(problem_of(state, state.manager_state.time))
    every: dict[str, Rule] = {**ban_rules(state), **state.catalog.rules, **state.config.rules}
    found, rows = Rules({}), []
    for name, rule in sorted(every.items()):
        # `beside` keeps the layers of a stack together where replicas leave it without a rule for the solver.
        rule_state, reason = rule_states.get(name, (RuleState.KEPT if rule.enabled else RuleState.DISABLED, ""))
        strict = isinstance(rule, Stack) or rule.strict
        found.rules[name] = RuleStatus(
            str(rule.__struct_config__.tag), strict, list(rule.resources), rule_state, reason
        )
        says = f"{listed(rule.resources)} {'must' if strict else 'should'} {_demand(rule)}"
        rows.append(
            (name, Styled(rule_state, _TONES.get(rule_state, Tone.FAINT)), f"{says}: {reason}" if reason else says)
        )
    if rows:
        call.out.table(("rule", "state", "meaning"), rows)
    else:
        call.out.line("There are no rules.")
    return found


def _demand(rule: Rule) -> str:
    if isinstance(rule, Stack):
        return "run on one node, in this order"
    if isinstance(rule, NodeAffinity):
        if rule.selector:
            return f"run where {' or '.join(rule.selector)}"
        return f"run on {', '.join(sorted(rule.nodes, key=lambda node: -rule.nodes[node]))}"
    place = rule.topology or "node"
    return f"share one {place}" if rule.affinity == "positive" else f"not share a {place}"
