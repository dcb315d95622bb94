// One resource: how it is, and why it is where it is, node by node.

import { actionBar, moveAction, simpleAction } from "./actions.js";
import { cluster } from "./cluster.js";
import { countdown } from "./countdown.js";
import { h } from "./dom.js";
import { historyOf } from "./events.js";
import { chosen } from "./filters.js";
import { byName, groupOf, partsOf, roleName } from "./names.js";
import {
  answered,
  badge,
  facts,
  groupLink,
  heading,
  listOf,
  missing,
  nodeLink,
  notice,
  panel,
  reason,
  resourceBadge,
  resourceLink,
  row,
  table,
} from "./parts.js";
import { INEXACT } from "./plan.js";
import { ask } from "./questions.js";
import { replication } from "./replication.js";
import { whereItIs } from "./resources.js";
import { href } from "./routes.js";
import { isTrouble } from "./tones.js";
import { counted, size } from "./words.js";

export function resource() {
  const name = chosen("name");
  const status = cluster.resources.get(name);
  const { whole, replicaOn } = partsOf(name);
  const replicated = cluster.replicated.has(whole);
  if (!status && !(replicated && whole === name)) return missing("Resource", name);
  // A replica is on its own node, so what needs explaining is the primary. What has left the config is not placed.
  const placed = replicaOn || !status ? cluster.resources.get(roleName(whole)) : status;
  const explained =
    status?.type !== null && ask(`v1/explain?${new URLSearchParams({ resource: placed?.name ?? whole })}`);
  const question = !placed?.node
    ? "Where it belongs"
    : placed === status
      ? "Why here"
      : `Why the primary is on ${placed.node}`;
  return [
    heading(
      !status ? "Replicated resource" : replicaOn ? "Replica" : "Resource",
      name,
      status && resourceBadge(status),
      actions(name, status, placed, explained.answer),
    ),
    status?.reason && notice(status.tone, reason(status.reason), status.state === "fence" && countdown(status.node)),
    status?.move_failure && notice("warn", reason(`Its last move failed: ${status.move_failure}`)),
    status && h("div.panel", details(status)),
    replicated && replication(whole),
    explained &&
      panel(
        question,
        null,
        answered(explained, (answer) => whyHere(answer, placed)),
      ),
    historyOf({ resource: name }),
  ];
}

function actions(name, status, movable, explanation) {
  const fit = Object.entries(explanation?.nodes ?? {}).find(
    ([node, { feasible }]) => feasible && node !== movable?.node,
  );
  const suggested = cluster.replicated.get(partsOf(name).whole)?.primary?.could_take_over[0] ?? fit?.[0];
  return actionBar(
    (!status || isTrouble(status) || status.failed_on.length > 0) && simpleAction("clear", name),
    status?.wanted !== "started" && simpleAction("start", name),
    movable?.wanted === "started" && moveAction(movable === status ? "Move" : "Move the primary", movable, suggested),
    (!status || status.state === "started") && simpleAction("restart", name),
    status?.wanted !== "stopped" && simpleAction("stop", name),
  );
}

function details(status) {
  const { name, type, wanted, wish, failed_on } = status;
  const { whole } = partsOf(name);
  const more =
    (type && ask(`v1/resources/${encodeURIComponent(name)}`, { version: cluster.overview.applied_revision }).answer) ||
    {};
  const related = (each) => (cluster.groups.has(each) ? groupLink(each) : resourceLink(each));
  const links = (names, link) => names?.length > 0 && listOf(names, link, 8);
  return facts([
    ["Node", whereItIs(status) ?? "none"],
    ["Type", type ?? "not in the config"],
    ["Wanted", wish ? `${wanted}, against the config` : wanted],
    ["Part of", groupOf(name) ? groupLink(groupOf(name)) : whole !== name && resourceLink(whole)],
    ["Failed on", links([...new Set(failed_on)], nodeLink)],
    ["Requires", links(more.requires, related)],
    ["After", links(more.after, related)],
    ["Beside", links(more.beside, related)],
    ["Rules", links(more.rules, (rule) => h("a.name", { href: href("rules", { q: rule }) }, rule))],
    ["Priority", more.priority || null],
    ["CPU", more.cpu || null],
    ["Memory", more.memory ? size(more.memory) : null],
  ]);
}

function whyHere(
  { resource: name, node: picked, reason: why, unit, nodes, evaluated, feasible, exact, supposed, replicated },
  status,
) {
  const partners = unit.filter((each) => each !== name);
  const rank = ([node, verdict]) => (node === picked ? 0 : verdict.feasible ? 1 : 2);
  const verdicts = Object.entries(nodes).sort((one, other) => rank(one) - rank(other) || byName(one[0], other[0]));
  const verdictOf = (node, { feasible }) => {
    if (replicated) return feasible ? badge("good", "has a replica") : badge("idle", "no replica");
    return node === picked
      ? badge("good", "chosen")
      : feasible
        ? badge("plain", "possible")
        : badge("idle", "ruled out");
  };
  const lead = picked
    ? `${name} ${supposed ? "would go to" : "belongs on"} ${picked}. `
    : !replicated && `${name} has no node. `;
  const movable = status?.wanted === "started" && !replicated;
  const rows = verdicts.map(([node, verdict]) => {
    const move =
      movable && verdict.feasible && status.node && node !== status.node && moveAction("Move here", status, node);
    return row(node, nodeLink(node), verdictOf(node, verdict), reason(verdict.reason), move);
  });
  return [
    h(
      "p.lead",
      h("strong", lead),
      reason(why),
      partners.length > 0 && [
        " It is kept together with ",
        listOf(partners, resourceLink),
        ", and shares their rules.",
      ],
      !replicated && ` ${feasible} of ${counted(evaluated, "node")} could take it.`,
    ),
    !exact && notice("warn", INEXACT),
    table("verdicts", ["Node", "Verdict", "Why", h("span.unseen", "Action")], rows),
  ];
}
