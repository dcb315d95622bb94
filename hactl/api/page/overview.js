// The first view: whether all is well, and if not, what is wrong and why. Then the nodes.

import { cluster, resourcesOn } from "./cluster.js";
import { countdown } from "./countdown.js";
import { h } from "./dom.js";
import { eventList } from "./events.js";
import { chosen } from "./filters.js";
import { groupBadge } from "./group.js";
import { icon } from "./icons.js";
import { nodeCards, resourceRow } from "./node-cards.js";
import { empty, facts, groupLink, listOf, nodeLink, panel, reason, resourceLink, tag } from "./parts.js";
import { href, refine } from "./routes.js";
import { byTone } from "./tones.js";
import { number } from "./words.js";

const FEW = 6;
const MOST = 200;
const TONE_WORDS = { bad: "problem", warn: "warning", planned: "planned", note: "note" };

export function overview({ verdict, found }) {
  const recent = cluster.events.slice(-FEW);
  return [
    h(
      "section.verdict",
      { class: verdict.tone, "aria-label": "Health" },
      h("header", icon(verdict.tone), h("h1", { tabindex: -1 }, verdict.text), figures()),
      found.length > 0 && some("problems", "ul.problems", found, problem),
    ),
    h("section.nodes", { "aria-label": "Nodes" }, h("h2.unseen", "Nodes"), nodeCards()),
    h(
      "div.columns",
      (resourcesOn(null).length > 0 || cluster.groups.size > 0) && h("div.stack", homeless(), groups()),
      panel(
        "Latest events",
        h("a", { href: href("events") }, "All events"),
        recent.length ? eventList(recent) : empty("Nothing has happened yet."),
      ),
    ),
  ];
}

function figures() {
  const { manager, armed, disarm, config_revision } = cluster.overview;
  const share = (all, state) => `${number(all.filter((each) => each.state === state).length)} of ${number(all.length)}`;
  return facts([
    ["Nodes online", share([...cluster.nodes.values()], "online")],
    [
      "Started",
      share(
        cluster.meant.filter((each) => each.wanted === "started"),
        "started",
      ),
    ],
    ["Manager", manager ?? "none"],
    ["Failover", armed ? (disarm ? "disarming" : "armed") : "disarmed"],
    ["Config", config_revision ? `revision ${config_revision}` : "none"],
  ]);
}

/** Shows the first few items, and a button for the rest. */
function some(name, list, items, show) {
  const all = chosen("all") === name;
  const label = all ? "Show fewer" : `Show ${number(Math.min(items.length, MOST) - FEW)} more`;
  return [
    h(list, items.slice(0, all ? MOST : FEW).map(show)),
    all && items.length > MOST && empty(`And ${number(items.length - MOST)} more. Search for them under Resources.`),
    items.length > FEW &&
      h("button.more", { "aria-expanded": String(all), onclick: () => refine({ all: !all && name }) }, label),
  ];
}

function problem({ key, tone, node, group, resources, says, why, waiting }) {
  const about = node ? nodeLink(node) : group ? groupLink(group) : resources && listOf(resources, resourceLink, 3);
  return h(
    "li",
    { key },
    icon(tone, TONE_WORDS[tone]),
    h(
      "div.words",
      says && h("strong", about, " ", says),
      why && h("p", reason(why)),
      waiting?.length > 0 && h("p.held", "Held up by it: ", listOf(waiting, resourceLink, 6)),
    ),
    node && countdown(node),
  );
}

function homeless() {
  const resources = resourcesOn(null);
  const all = h(
    "a",
    { href: href("resources", { show: "homeless" }) },
    resources.length > FEW ? `All ${number(resources.length)}` : "Reasons",
  );
  return resources.length > 0 && panel("On no node", all, h("ul.rows", resources.slice(0, FEW).map(resourceRow)));
}

function groups() {
  const all = [...cluster.groups.values()].map((group) => ({ group, ...groupBadge(group) })).sort(byTone);
  const show = ({ group: { name, min, max }, tone, words }) =>
    h("li", { key: name }, icon(tone), groupLink(name), h("span.standing", words, tag(`${min} to ${max}`)));
  return all.length > 0 && panel("Groups", null, some("groups", "ul.rows", all, show));
}
