// How serious each state is. A tone has a colour and a shape of its own, and decides what comes first.

import { partsOf } from "./names.js";

const RANKS = { bad: 0, warn: 1, busy: 2, planned: 3, note: 4, good: 5, idle: 6 };
const RESOURCES = {
  error: "bad",
  fence: "bad",
  waiting: "warn",
  frozen: "warn",
  starting: "busy",
  stopping: "busy",
  migrating: "busy",
  started: "good",
  stopped: "idle",
  ignored: "idle",
};
const NODES = { unknown: "bad", offline: "warn", maintenance: "planned", online: "good" };

export const byTone = (one, other) => RANKS[one.tone] - RANKS[other.tone];
export const isTrouble = ({ tone }) => tone === "bad" || tone === "warn";
export const isAlive = (node) => node.state === "online" || node.state === "maintenance";
export const toneOfNode = (node) => NODES[node.state] ?? "warn";
export const toneOfResource = (resource) => RESOURCES[resource.state] ?? "warn";

/** A replica that is not to run on its node, because of a rule, maintenance or the number of replicas. */
export const isSpare = ({ name, state, wanted }) =>
  state === "stopped" && wanted === "started" && partsOf(name).replicaOn !== null;
