// The replicas of one resource: which is the primary, and how far each of the others is behind.

import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { lookUp, partsOf, replicaName } from "./names.js";
import { nodeLink, panel, reason, resourceBadge, resourceLink, row, table, tag } from "./parts.js";
import { byTone, isSpare } from "./tones.js";
import { counted, size } from "./words.js";

/** Returns a started replica's role and lag, and null for any other resource. */
export function standing({ name, state }) {
  const { whole, replicaOn: node } = partsOf(name);
  if (!node || state !== "started") return null;
  const role = cluster.replicated.get(whole)?.primary;
  if (role?.node === node) return tag("primary", "strong");
  if (!role?.node) return tag("replica");
  if (!role.following.includes(node)) return tag("not following", "warn");
  if (!role.sync) return tag("follower");
  const lag = lookUp(role.lags, node);
  return [
    tag(role.synchronous.includes(node) ? "sync standby" : "standby"),
    lag !== undefined && h("span.lag", { class: lag > 0 && "behind" }, lag ? `lag ≤ ${size(lag)}` : "caught up"),
  ];
}

export function replication(whole) {
  const { primary } = cluster.replicated.get(whole);
  const all = [...cluster.nodes.keys()].map((node) => cluster.resources.get(replicaName(whole, node))).filter(Boolean);
  const started = all.filter((each) => each.state === "started").length;
  const rows = all.sort(byTone).map((replica) => {
    const able = primary?.could_take_over.includes(replica.home) && "it could take over";
    const why = replica.reason || (primary && lookUp(primary.not_following, replica.home)) || able || "";
    const role = h("span.standing", standing(replica) ?? (isSpare(replica) && tag("spare")));
    return row(
      replica.name,
      resourceLink(replica.name),
      resourceBadge(replica),
      nodeLink(replica.home),
      role,
      reason(why),
    );
  });
  const aside = h("span.aside", `${counted(started, "replica")} started`);
  return panel("Replicas", aside, table("replicas", ["Replica", "State", "Node", "Role", "Note"], rows));
}
