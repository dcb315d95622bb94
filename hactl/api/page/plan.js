// Shows a forecast: first what would be left without a place, then each step in its order.

import { h } from "./dom.js";
import { lookUp } from "./names.js";
import { empty, fromTo, notice, prose, reason, row, table, tag } from "./parts.js";
import { counted, number } from "./words.js";

const MOST_STEPS = 200;
const MOST_STRANDED = 8;

export const INEXACT = "The search ran out of steps. This placement is valid, but a better one may exist.";

export function plan({ actions, placement, reasons, warnings, exact }, idle = "Nothing would start, stop or move.") {
  const stranded = Object.entries(reasons);
  const verbs = [...Map.groupBy(actions, (each) => each.action)].map(([verb, all]) => counted(all.length, verb));
  return h(
    "div.plan",
    stranded.slice(0, MOST_STRANDED).map(([name, why]) => {
      const node = lookUp(placement, name);
      const fate = node ? `${name} would stay on ${node}` : `${name} would be down`;
      return notice(node ? "warn" : "bad", h("strong", fate), ": ", prose(why));
    }),
    stranded.length > MOST_STRANDED &&
      notice("bad", `${number(stranded.length - MOST_STRANDED)} more would have no good place.`),
    [...warnings, ...(exact ? [] : [INEXACT])].map((each) => notice("warn", reason(each))),
    actions.length > 5 && h("p.tally", `In all: ${verbs.join(", ")}.`),
    actions.length
      ? table("steps", ["Step", "Resource", "Node", "Why"], actions.slice(0, MOST_STEPS).map(step))
      : empty(idle),
    actions.length > MOST_STEPS && empty(`And ${counted(actions.length - MOST_STEPS, "more step")}.`),
  );
}

const step = ({ action, resource, from, node, reason: why }) =>
  row(
    `${action} ${resource}`,
    tag(action, action === "stop" && "warn"),
    h("span.name", resource),
    fromTo(from, node),
    reason(why),
  );
