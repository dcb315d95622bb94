// What surrounds every view: the bar, with the cluster's health, and the warning that the data is stale.

import { cluster } from "./cluster.js";
import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { events } from "./events.js";
import { group } from "./group.js";
import { headline, problems } from "./health.js";
import { icon, logo } from "./icons.js";
import { secondsSinceHeard, staleness } from "./live.js";
import { node } from "./node.js";
import { overview } from "./overview.js";
import { missing, tag } from "./parts.js";
import { resource } from "./resource.js";
import { resources } from "./resources.js";
import { href, route } from "./routes.js";
import { rules } from "./rules.js";
import { session, signOut } from "./session.js";
import { clock, duration } from "./words.js";

const VIEWS = new Map(Object.entries({ "": overview, resources, events, rules, resource, node, group }));
const TABS = { "": "Overview", resources: "Resources", events: "Events", rules: "Rules" };

export function frame() {
  const { view, query } = route();
  const [stale, found] = [staleness(), problems()];
  const verdict = stale ? { tone: "stale", text: "The present state is not known" } : headline(found);
  const show = VIEWS.get(view) ?? (() => missing("Page", view));
  return [
    h("button.skip", { onclick: () => document.querySelector("h1").focus() }, "Skip to the content"),
    bar(view, verdict),
    stale && staleBanner(stale),
    h("main", { key: `${view} ${query.get("name")}`, class: stale && "stale" }, show({ verdict, found })),
    dialog(),
  ];
}

function bar(view, verdict) {
  const { name, role } = session.caller;
  const tab = ([to, words]) => h("a", { key: to, href: href(to), "aria-current": to === view && "page" }, words);
  // The overview has the headline in large, and elsewhere it is here.
  const health =
    view === "" && verdict.tone !== "stale"
      ? h("span.live", "Live")
      : view !== "" &&
        h("a.health", { href: href(""), class: verdict.tone }, icon(verdict.tone), h("span", verdict.text));
  return h(
    "header.bar",
    h("div.brand", logo(), h("span", cluster.overview.name)),
    h("nav", { "aria-label": "Views" }, Object.entries(TABS).map(tab)),
    h("div.pulse", health, h("span.unseen", { role: "status" }, verdict.text)),
    h("div.caller", h("span.who", name), tag(role), h("button.quiet", { onclick: () => signOut() }, "Sign out")),
  );
}

const staleBanner = ({ title, why, since }) =>
  h(
    "div.banner",
    icon("stale"),
    h("p", { role: "alert" }, h("strong", `Stale data. ${title}. `), why),
    since && h("span", `As of ${clock(since / 1000)}, ${duration(secondsSinceHeard())} ago`),
  );
