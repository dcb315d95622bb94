// Judges the cluster: one headline, and everything that is wrong, the worst first.

import { cluster, resourcesOn } from "./cluster.js";
import { roleName } from "./names.js";
import { byTone, isTrouble } from "./tones.js";
import { counted, subject } from "./words.js";

const TROUBLES = { error: "in error", fence: "waiting for a fence" };

/** Each problem has a `tone`, a `key` and a `why`. It may be about a `node`, a `group` or some `resources`. */
export function problems() {
  return [...ofNodes(), ...ofResources(), ...ofRoles(), ...ofGroups(), ...ofCluster(), ...notes()].sort(byTone);
}

export function headline(found) {
  const nodes = (state) => [...cluster.nodes.values()].filter((node) => node.state === state);
  const claim = (things, noun, words) => things.length > 0 && `${subject(things, noun)} ${words}`;
  const { armed, stopped } = cluster.overview;
  const claims = [
    stopped && "The cluster is stopped",
    !armed && "Failover is disarmed",
    claim(nodes("unknown"), "node", "silent"),
    claim(cluster.meant.filter(isTrouble), "resource", "in trouble"),
    claim(nodes("offline"), "node", "offline"),
  ].filter(Boolean);
  if (claims.length)
    return { tone: found[0]?.tone === "bad" ? "bad" : "warn", text: claims.slice(0, 2).join(", and ") };
  const busy = claim(
    cluster.meant.filter((each) => each.tone === "busy"),
    "resource",
    "on the way",
  );
  if (busy) return { tone: "busy", text: busy };
  const warnings = found.filter(isTrouble).length;
  if (!warnings) return { tone: "good", text: "All is well" };
  return {
    tone: "warn",
    text: `Nothing is down, but there ${warnings > 1 ? "are" : "is"} ${counted(warnings, "warning")}`,
  };
}

function* ofNodes() {
  for (const { name, state, reason, unfit } of cluster.nodes.values()) {
    const barred = Object.keys(unfit);
    const about = { key: `node ${name}`, node: name, why: reason };
    if (state === "unknown") yield { ...about, tone: "bad", says: "is silent", waiting: awaitingFence(name) };
    else if (state === "offline") yield { ...about, tone: "warn", says: "is offline" };
    else if (state === "maintenance") yield { ...about, tone: "planned", says: "is in maintenance" };
    else if (barred.length) {
      const what = barred.length > 1 ? counted(barred.length, "resource") : barred[0];
      yield { ...about, tone: "note", says: `is unfit for ${what}`, why: unfit[barred[0]] };
    } else if (reason) yield { ...about, tone: "note", says: "is online" };
  }
}

const awaitsItsNode = (resource) => resource.state === "fence" && cluster.nodes.get(resource.node)?.state === "unknown";
const awaitingFence = (node) =>
  resourcesOn(node)
    .filter(awaitsItsNode)
    .map((each) => each.name);

/** Resources with the same trouble share a line. Those that wait for a silent node are on that node's line. */
function* ofResources() {
  const troubled = cluster.meant.filter((each) => isTrouble(each) && !awaitsItsNode(each));
  for (const alike of Map.groupBy(troubled, (each) => `${each.state} ${each.reason}`).values()) {
    const [{ name, tone, state, reason }] = alike;
    const says = `${alike.length > 1 ? "are" : "is"} ${TROUBLES[state] ?? state}`;
    yield { key: `resource ${name}`, tone, resources: alike.map((each) => each.name), says, why: reason };
  }
}

function* ofRoles() {
  for (const { name, primary } of cluster.replicated.values()) {
    if (!primary?.node) continue;
    const strays = Object.entries(primary.not_following).map(([node, why]) => `${node} does not follow: ${why}`);
    const why = [primary.problem, ...strays].filter(Boolean).join("; ");
    const alone = primary.could_take_over.length === 0;
    const says = alone ? "has no replica that could take over" : "has trouble with replication";
    if (alone || why) yield { key: `role ${name}`, tone: "warn", resources: [roleName(name)], says, why };
  }
}

function* ofGroups() {
  for (const { name, problem } of cluster.groups.values()) {
    if (problem) yield { key: `group ${name}`, tone: "warn", group: name, says: "has a problem", why: problem };
  }
}

function* ofCluster() {
  for (const { kind, name, waits_for } of cluster.tombstones) {
    const says = `The removed ${kind} ${name} has left a tombstone`;
    yield { key: says, tone: "warn", says, why: `It waits for ${waits_for}` };
  }
  for (const why of cluster.warnings) yield { key: why, tone: "warn", why };
}

/** A resource that runs may still have something to tell. */
function* notes() {
  const noteOf = ({ state, reason, failed_on }) =>
    state !== "started"
      ? ""
      : reason || (failed_on.length ? `it has lately failed on ${[...new Set(failed_on)].join(", ")}` : "");
  for (const [why, alike] of Map.groupBy(cluster.meant.filter(noteOf), noteOf)) {
    const resources = alike.map((each) => each.name);
    yield { key: `note ${why}`, tone: "note", resources, says: alike.length > 1 ? "are started" : "is started", why };
  }
}
