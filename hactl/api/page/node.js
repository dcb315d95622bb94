// One node: how it is, what runs on it, and what would happen without it.

import { actionBar, maintenanceAction } from "./actions.js";
import { cluster, resourcesOn } from "./cluster.js";
import { countdown } from "./countdown.js";
import { h } from "./dom.js";
import { historyOf } from "./events.js";
import { chosen } from "./filters.js";
import {
  answered,
  empty,
  facts,
  heading,
  listOf,
  missing,
  nodeBadge,
  notice,
  panel,
  prose,
  reason,
  resourceLink,
  tag,
} from "./parts.js";
import { plan } from "./plan.js";
import { plug } from "./plug.js";
import { ask } from "./questions.js";
import { resourceTable } from "./resources.js";
import { href, refine } from "./routes.js";
import { toneOfNode } from "./tones.js";
import { day, number } from "./words.js";

const MOST_ROWS = 15;
const MOST_REASONS = 5;
const PROBLEMS = {
  watchdog_problem: "Its watchdog does not work: ",
  fence_problem: "Its fence device does not work: ",
  run_dir_problem: "It cannot write to its run_dir: ",
  certificate_problem: "It cannot renew its certificate: ",
  clone: "",
};

export function node() {
  const name = chosen("name");
  const status = cluster.nodes.get(name);
  if (!status) return missing("Node", name);
  const resources = resourcesOn(name);
  const all =
    resources.length > MOST_ROWS &&
    h("a", { href: href("resources", { node: name }) }, `All ${number(resources.length)}`);
  const tags = [cluster.overview.manager === name && "manager", status.removing && "being removed"];
  if (status.maintenance && status.state !== "maintenance") tags.push("in maintenance");
  return [
    heading(
      "Node",
      name,
      [nodeBadge(status), tags.map((each) => each && tag(each))],
      actionBar(plug(status), maintenanceAction(status)),
    ),
    status.reason && notice(toneOfNode(status), reason(status.reason), countdown(name)),
    Object.entries(PROBLEMS).map(([field, lead]) => status[field] && notice("warn", reason(lead + status[field]))),
    unfitness(status),
    h("div.panel", details(status)),
    panel(
      "Runs here",
      all,
      resources.length ? resourceTable(resources.slice(0, MOST_ROWS)) : empty("Nothing runs here."),
    ),
    status.state !== "offline" && whatIf(name),
    historyOf({ node: name }),
  ];
}

function unfitness({ unfit }) {
  const byReason = [...Map.groupBy(Object.keys(unfit), (name) => unfit[name])];
  return byReason
    .slice(0, MOST_REASONS)
    .map(([why, names]) => notice("warn", "It is unfit for ", listOf(names, resourceLink), ": ", prose(why)));
}

function details({ watchdog, promise, fence_device, version, labels, attributes, last_reset, certificate_expires }) {
  const pairs = (entries) =>
    entries.length > 0 &&
    h(
      "span.standing",
      entries.map(([key, value]) => tag(`${key} = ${value}`)),
    );
  return facts([
    ["Watchdog", watchdog ?? "none"],
    ["Promise", promise ? `stops all within ${promise.toFixed(1)} s of silence` : "none"],
    ["Fence device", fence_device ?? "none"],
    ["Version", version],
    ["Certificate expires", certificate_expires && day(certificate_expires)],
    ["Labels", pairs(Object.entries(labels))],
    ["Attributes", pairs(Object.entries(attributes).map(([key, { value }]) => [key, value]))],
    ["Last reset", last_reset],
  ]);
}

function whatIf(name) {
  const supposed = chosen("if") === "drain" ? "drain" : "fail";
  const option = (value, words) =>
    h("button", { "aria-pressed": String(value === supposed), onclick: () => refine({ if: value }) }, words);
  const options = h("div.switch", option("fail", "it failed"), option("drain", "it were drained"));
  return panel("What if", options, answered(ask(`v1/plan?${new URLSearchParams({ [supposed]: name })}`), plan));
}
