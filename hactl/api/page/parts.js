// The small pieces that every view is made of.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { href, refine, route } from "./routes.js";
import { toneOfNode } from "./tones.js";
import { number, sentence, stateWord } from "./words.js";

export const badge = (tone, word) => h("span.badge", { class: tone }, icon(tone), word);
export const resourceBadge = (resource) => badge(resource.tone, stateWord(resource.state));
export const nodeBadge = (node) => badge(toneOfNode(node), stateWord(node.state));
export const tag = (word, kind) => h("span.tag", { class: kind }, word);
export const empty = (...text) => h("p.empty", text);
export const notice = (tone, ...text) => h("div.notice", { class: tone }, icon(tone), h("div", text));

const linkTo = (view) => (name, text) => h("a.name", { key: name, href: href(view, { name }) }, text ?? name);
export const nodeLink = linkTo("node");
export const resourceLink = linkTo("resource");
export const groupLink = linkTo("group");

/** Sets what the cluster wrote between backticks as a command. All of it stays text. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
export const reason = (text) => prose(sentence(text));

export function listOf(names, link, most = 4) {
  const shown = names.slice(0, most).map((name, index) => [index > 0 && ", ", link(name)]);
  return [shown, names.length > most && ` and ${number(names.length - most)} more`];
}

export const fromTo = (from, to) => h("span.way", from, from && to && icon("arrow", "to"), to);

export const panel = (title, aside, ...body) =>
  h("section.panel", { key: title, "aria-label": title }, h("header", h("h2", title), aside), body);

/** On a phone each row becomes a block, so the roles are spelt out for screen readers. */
export const table = (kind, headings, rows) =>
  h(
    "table",
    { class: kind, role: "table" },
    h(
      "thead",
      h(
        "tr",
        headings.map((each) => h("th", { scope: "col" }, each)),
      ),
    ),
    h("tbody", rows),
  );

export const row = (key, ...cells) =>
  h(
    "tr",
    { key, role: "row" },
    cells.map((cell) => h("td", { role: "cell" }, cell)),
  );

/** Takes pairs of a term and its value, and leaves out those without a value. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([term, value]) => value && h("div", { key: term }, h("dt", term), h("dd", value))),
  );

export const heading = (kind, name, ...rest) =>
  h("div.heading", h("div.title", h("p.kind", kind), h("h1", { tabindex: -1 }, name), rest.shift()), rest);

export const missing = (kind, name) => [
  heading(kind, name),
  notice(
    "idle",
    `The cluster has no ${kind.toLowerCase()} of this name. `,
    h("a", { href: href("") }, "See what it has."),
  ),
];

/** Shows the answer to a question, or why there is none. */
export function answered({ answer, error }, show) {
  if (error) return notice("warn", reason(error.message));
  return answer ? show(answer) : h("p.empty.pending", "Asking the cluster…");
}

/** Returns the part of a long list that the address asks for, and the buttons that turn its pages. */
export function paged(items, perPage) {
  const last = Math.max(0, Math.ceil(items.length / perPage) - 1);
  const page = Math.min(last, Math.max(0, parseInt(route().query.get("page")) || 0));
  const shown = items.slice(page * perPage, (page + 1) * perPage);
  const turn = (label, to) => {
    const possible = to >= 0 && to <= last;
    return h("button", { "aria-disabled": !possible, onclick: () => possible && refine({ page: to }) }, label);
  };
  const range = `${number(page * perPage + 1)} to ${number(page * perPage + shown.length)} of ${number(items.length)}`;
  return [shown, last > 0 && h("div.pager", h("span", range), turn("Previous", page - 1), turn("Next", page + 1))];
}
