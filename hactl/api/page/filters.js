// The controls above a list. Their values live in the address.

import { h } from "./dom.js";
import { refine, route } from "./routes.js";

export const chosen = (name) => route().query.get(name) ?? "";

const control = (name, label) => ({
  key: name,
  "aria-label": label,
  value: chosen(name),
  oninput: (event) => refine({ [name]: event.target.value, page: null }),
});

export const searchBox = (label) =>
  h("input", { ...control("q", label), id: "search", type: "search", placeholder: label, spellcheck: "false" });

/** `options` are pairs of a value and its words. */
export const choice = (name, label, options) =>
  h(
    "select",
    control(name, label),
    options.map(([value, words]) => h("option", { key: value, value }, words)),
  );

export const nodeChoice = (nodes) => {
  const names = new Set([...nodes.keys(), chosen("node")].filter(Boolean));
  return choice("node", "Node", [["", "Any node"], ...[...names].map((name) => [name, name])]);
};

/** Returns a test of whether a text holds every word of the search. */
export function searched() {
  const words = chosen("q").toLowerCase().split(/\s+/).filter(Boolean);
  return (...texts) => {
    const all = words.length ? texts.join(" ").toLowerCase() : "";
    return words.every((word) => all.includes(word));
  };
}
