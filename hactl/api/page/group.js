// One group: its instances, and their members.

import { actionBar, scaleAction, simpleAction } from "./actions.js";
import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { historyOf } from "./events.js";
import { chosen } from "./filters.js";
import { icon } from "./icons.js";
import { groupOf } from "./names.js";
import {
  badge,
  empty,
  facts,
  heading,
  listOf,
  missing,
  nodeLink,
  notice,
  paged,
  panel,
  reason,
  resourceLink,
  row,
  table,
} from "./parts.js";
import { byTone } from "./tones.js";
import { number, stateWord } from "./words.js";

const PER_PAGE = 50;

export function groupBadge({ problem, settled, started, wanted }) {
  const tone = problem ? "warn" : !settled ? "busy" : started === 0 ? "idle" : started < wanted ? "warn" : "good";
  return { tone, words: `${number(started)} of ${number(wanted)} started` };
}

export function group() {
  const name = chosen("name");
  const status = cluster.groups.get(name);
  if (!status) return missing("Group", name);
  const { tone, words } = groupBadge(status);
  const members = Map.groupBy(
    cluster.troubledFirst.filter((each) => groupOf(each.name) === name),
    (each) => each.name.split("/")[1],
  );
  const instances = Object.entries(status.indexes).map(([index, instance]) => {
    const own = members.get(index) ?? [];
    return { ...instance, name: `${name}/${index}`, members: own, tone: own[0]?.tone ?? "idle" };
  });
  const [shown, pager] = paged(instances.sort(byTone), PER_PAGE);
  const buttons = [scaleAction(status), ["start", "restart", "stop"].map((each) => simpleAction(each, name))];
  return [
    heading("Group", name, badge(tone, words), actionBar(buttons)),
    status.problem && notice("warn", reason(status.problem)),
    h(
      "div.panel",
      facts([
        ["Instances", number(status.instances)],
        ["Wanted", number(status.wanted)],
        ["Range", `${status.min} to ${status.max}`],
      ]),
    ),
    panel(
      "Instances",
      pager,
      shown.length
        ? table("instances", ["Instance", "Phase", "Node", "Members", "Values"], shown.map(instanceRow))
        : empty("It has no instances."),
    ),
    historyOf({ resource: name }),
  ];
}

function instanceRow({ name, phase, members, values }) {
  const nodes = [...new Set(members.map((each) => each.node).filter(Boolean))];
  const member = (each) =>
    h(
      "span.member",
      { key: each.name },
      icon(each.tone, each.state === "started" && each.state),
      resourceLink(each.name, each.name.slice(name.length + 1)),
      each.state !== "started" && stateWord(each.state),
    );
  const pools = Object.entries(values).map(([pool, value]) => `${pool} ${value}`);
  return row(
    name,
    h("span.name", name),
    phase,
    listOf(nodes, nodeLink),
    h("span.standing", members.map(member)),
    pools.join(", "),
  );
}
