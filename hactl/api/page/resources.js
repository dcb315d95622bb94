// Every resource, troubled ones first, a page at a time.

import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { choice, chosen, nodeChoice, searchBox, searched } from "./filters.js";
import { empty, fromTo, nodeLink, paged, reason, resourceBadge, resourceLink, row, table } from "./parts.js";
import { standing } from "./replication.js";
import { isSpare, isTrouble } from "./tones.js";
import { counted, stateWord } from "./words.js";

const PER_PAGE = 100;
const KINDS = new Map([
  ["", ["Any state", () => true]],
  ["trouble", ["In trouble", isTrouble]],
  ["busy", ["On the way", (each) => each.tone === "busy"]],
  ["started", ["Started", (each) => each.state === "started"]],
  ["idle", ["Stopped or ignored", (each) => each.tone === "idle"]],
  ["homeless", ["On no node", (each) => !cluster.nodes.has(each.home) && !isSpare(each)]],
]);

export function resources() {
  const [matches, node] = [searched(), chosen("node")];
  const [, isOfKind] = KINDS.get(chosen("show")) ?? KINDS.get("");
  const found = cluster.troubledFirst.filter(
    (each) =>
      isOfKind(each) &&
      (!node || each.home === node) &&
      matches(each.name, each.node, stateWord(each.state), each.type, each.reason),
  );
  const [shown, pager] = paged(found, PER_PAGE);
  const none = cluster.resources.size ? "No resource matches." : "The config has no resources yet.";
  return [
    h("h1.unseen", { tabindex: -1 }, "Resources"),
    h(
      "div.filters",
      { role: "search" },
      searchBox("Search names, types and reasons"),
      choice(
        "show",
        "State",
        [...KINDS].map(([value, [words]]) => [value, words]),
      ),
      nodeChoice(cluster.nodes),
      pager || h("span.count", { role: "status" }, counted(found.length, "resource")),
    ),
    h("div.panel", shown.length ? resourceTable(shown) : empty(none)),
  ];
}

export const whereItIs = ({ node, target }) =>
  (node || target) && fromTo(node ? nodeLink(node) : "none", target && nodeLink(target));

export const resourceTable = (shown) =>
  table(
    "resources",
    ["Resource", "State", "Node", "Type", "Reason"],
    shown.map((each) =>
      row(
        each.name,
        resourceLink(each.name),
        resourceBadge(each),
        whereItIs(each),
        h("span.standing", each.type, standing(each)),
        reason(each.reason),
      ),
    ),
  );
