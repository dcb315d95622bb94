// In the demo, a node's plug can be pulled and put back.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { redraw } from "./redraw.js";
import { request } from "./service.js";
import { mayAct, session } from "./session.js";
import { isAlive } from "./tones.js";

// The cluster takes a moment to notice a switch, and until then this remembers it.
const switched = new Map();
const failures = new Map();

export function plug(node) {
  if (!session.caller.demo || !mayAct()) return null;
  const { name } = node;
  if (switched.get(name) === isAlive(node)) switched.delete(name);
  const on = switched.get(name) ?? isAlive(node);
  const pull = {
    title: `Pull the plug on ${name}`,
    verb: "Pull the plug",
    disrupts: true,
    note: "Everything on it dies at once. The others wait until its promise has run out, and then take over.",
    planPath: `v1/plan?${new URLSearchParams({ fail: name })}`,
    perform: () => power(name, false),
  };
  const label = on ? "Pull the plug" : "Plug in";
  const onclick = () => (on ? openDialog(pull) : power(name, true));
  return h(
    "div.power",
    h("span", { role: "status" }, failures.get(name) ?? (switched.has(name) && (on ? "Booting…" : "Unplugged…"))),
    h("button", { "aria-label": `${label}: ${name}`, onclick }, icon("plug"), label),
  );
}

async function power(node, on) {
  failures.delete(node);
  try {
    await request("v1/demo/power", { body: { node, on } });
    switched.set(node, on);
  } catch (error) {
    failures.set(node, error.message);
  }
  redraw();
}
