// The timeline: what happened and why, newest first.

import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { choice, chosen, nodeChoice, searchBox, searched } from "./filters.js";
import { icon } from "./icons.js";
import { staleness } from "./live.js";
import { answered, empty, nodeLink, paged, panel, prose, resourceLink } from "./parts.js";
import { ask } from "./questions.js";
import { href, refine } from "./routes.js";
import { clock, counted, day, number } from "./words.js";

const MOST_ASKED = 2000;
const PER_PAGE = 100;
const RECENT = 8;
const TONES = { warning: "warn", error: "bad" };
const LEVELS = [
  ["", "Any level"],
  ["warning", "Warnings and errors"],
  ["error", "Errors"],
];

/** Without the store or the service, the events that the stream has brought are still worth reading. */
function askFor(filter, count) {
  const query = new URLSearchParams([...Object.entries(filter).filter(([, value]) => value), ["count", count]]);
  const asked = ask(`v1/events?${query}`, { version: cluster.eventsVersion });
  if (!asked.error || !staleness()) return asked;
  const isAbout = (name) => ["/", "@"].some((mark) => `${name}/`.startsWith(filter.resource + mark));
  const known = cluster.events.filter(
    ({ node, resource }) => (!filter.node || node === filter.node) && (!filter.resource || isAbout(resource)),
  );
  return { answer: { events: known.slice(-count) } };
}

export function events() {
  const [matches, level, resource] = [searched(), chosen("level"), chosen("resource")];
  const asked = askFor({ node: chosen("node"), resource }, MOST_ASKED);
  const all = asked.answer?.events ?? [];
  const found = all.filter(
    (each) =>
      (!level || each.level === level || each.level === "error") && matches(each.text, each.kind, each.resource),
  );
  const [shown, pager] = paged(found.toReversed(), PER_PAGE);
  return [
    h("h1.unseen", { tabindex: -1 }, "Events"),
    h(
      "div.filters",
      { role: "search" },
      searchBox("Search events"),
      choice("level", "Level", LEVELS),
      nodeChoice(cluster.nodes),
      resource &&
        h(
          "button",
          { "aria-label": `Not only ${resource}`, onclick: () => refine({ resource: null }) },
          `Only ${resource} ×`,
        ),
      pager || h("span.count", counted(found.length, "event")),
    ),
    h(
      "div.panel",
      answered(asked, () => (shown.length ? eventList(shown.toReversed(), true) : empty("No event matches."))),
    ),
    all.length >= MOST_ASKED &&
      empty(`Only the last ${number(MOST_ASKED)} are searched. Choose a node to look further back.`),
  ];
}

/** The last events of a node or a resource. */
export const historyOf = (filter) =>
  panel(
    "Latest events",
    h("a", { href: href("events", filter) }, "All its events"),
    answered(askFor(filter, RECENT), ({ events }) => (events.length ? eventList(events) : empty("None is on record."))),
  );

/** Takes them oldest first. Unless the list is `full`, only a day other than today is named. */
export function eventList(oldestFirst, full = false) {
  let lastDay = full ? "" : day(Date.now() / 1000);
  const items = oldestFirst.toReversed().map(({ time, level, text, node, resource }) => {
    const isNewDay = lastDay !== (lastDay = day(time));
    const links = [
      cluster.resources.has(resource) && resourceLink(resource),
      cluster.nodes.has(node) && nodeLink(node),
    ];
    return [
      isNewDay && h("li.day", { key: lastDay }, lastDay),
      h(
        "li",
        { key: `${time} ${text}` },
        h("time", clock(time)),
        TONES[level] ? icon(TONES[level], level) : h("span.dot"),
        h("p", prose(text)),
        full && h("span.about", links),
      ),
    ];
  });
  return h("ol.events", items);
}
