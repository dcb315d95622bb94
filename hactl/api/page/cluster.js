// The cluster as the stream last described it. Names are the keys of Maps, since one may be `constructor`.

import { byName, partsOf } from "./names.js";
import { byTone, isSpare, toneOfResource } from "./tones.js";

const KINDS = ["nodes", "resources", "groups", "replicated"];
const EVENTS_KEPT = 200;

export const cluster = { version: 0, eventsVersion: 0 };
let lastSummary = "";
forget();

export function forget() {
  for (const kind of KINDS) cluster[kind] = new Map();
  Object.assign(cluster, { overview: null, events: [] });
}

export function take({ whole, status, gone, silences, events }) {
  if (whole) forget();
  const summary = JSON.stringify([status.cluster, status.stale]);
  const changes = KINDS.map((kind) => update(kind, Object.entries(status[kind] ?? {}), gone?.[kind] ?? []));
  if (whole || changes.includes(true)) index();
  if (whole || changes.includes(true) || summary !== lastSummary) cluster.version += 1;
  if (whole || events.length) cluster.eventsVersion += 1;
  lastSummary = summary;
  Object.assign(cluster, {
    overview: status.cluster,
    warnings: status.warnings,
    tombstones: status.tombstones,
    storeLost: status.stale,
    silences: new Map(Object.entries(silences)),
    events: [...cluster.events, ...events].slice(-EVENTS_KEPT),
  });
}

/** Keeps the entries in the order of their names, and returns whether any changed. */
function update(kind, changed, gone) {
  const entries = cluster[kind];
  const grows = changed.some(([name]) => !entries.has(name));
  for (const name of gone) entries.delete(name);
  for (const [name, entry] of changed) entries.set(name, { ...entry, name });
  if (grows) cluster[kind] = new Map([...entries].sort(([one], [other]) => byName(one, other)));
  return changed.length + gone.length > 0;
}

function index() {
  for (const resource of cluster.resources.values()) {
    resource.tone ??= toneOfResource(resource);
    resource.home ??= resource.node ?? partsOf(resource.name).replicaOn;
  }
  cluster.troubledFirst = [...cluster.resources.values()].sort(byTone);
  cluster.meant = cluster.troubledFirst.filter((each) => !isSpare(each));
  cluster.byNode = Map.groupBy(cluster.meant, (each) => (cluster.nodes.has(each.home) ? each.home : null));
}

/** Returns a node's resources, troubled ones first. With null, it returns those that are on no node. */
export const resourcesOn = (node) => cluster.byNode.get(node) ?? [];
