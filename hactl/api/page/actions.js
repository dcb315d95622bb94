// What an operator can do. Each function returns a button, which opens the dialog with a description of the action:
// its `name` in the API, its `title`, the `verb` that confirms it, a `note`, and the `body` that `fields` may edit.

import { cluster } from "./cluster.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { mayAct } from "./session.js";

const NOTES = {
  start: "It is then kept running, whatever `state` the config gives it.",
  stop: "It stays stopped until somebody starts it. What requires it stops first.",
  restart: "It stops and starts again on the same node, and so does what requires it.",
  clear: "Its failures are forgotten, and it is tried again at once if it is in error.",
};

export const actionButton = (label, action) =>
  h(
    "button",
    { key: label, "aria-haspopup": "dialog", onclick: () => openDialog(action) },
    !mayAct() && icon("lock"),
    label,
  );

export const actionBar = (...buttons) =>
  h(
    "div.actions",
    { role: "group", "aria-label": "Actions" },
    buttons,
    !mayAct() && h("p", "A viewer can see the plans, but only an operator can act."),
  );

/** `name` is start, stop, restart or clear. The target may be a group, or a replicated resource as a whole. */
export function simpleAction(name, target) {
  const verb = name === "clear" ? "Clear failures" : name[0].toUpperCase() + name.slice(1);
  const title = name === "clear" ? `Clear the failures of ${target}` : `${verb} ${target}`;
  const disrupts = name === "stop" || name === "restart";
  return actionButton(verb, { name, title, verb, disrupts, note: NOTES[name], body: { resources: [target] } });
}

export function moveAction(label, resource, suggested) {
  const others = [...cluster.nodes.values()].filter((node) => node.name !== resource.node);
  const node = suggested ?? (others.find((each) => each.state === "online") ?? others[0])?.name;
  const option = ({ name, state }) =>
    h("option", { key: name, value: name }, name, state !== "online" && " (not available)");
  const fields = (body, edit) => [
    h(
      "label",
      "To",
      h("select", { value: body.node, oninput: ({ target }) => edit({ node: target.value }) }, others.map(option)),
    ),
    resource.type === "vm" && tick("Stop it and start it, even if it could migrate live", body, "offline", edit),
  ];
  const note = "What is strictly kept with it goes along. No pin is left behind.";
  const body = { resource: resource.name, node };
  return (
    node && actionButton(label, { name: "move", title: `Move ${resource.name}`, verb: "Move", note, body, fields })
  );
}

export function scaleAction({ name, min, max, wanted }) {
  // The field keeps its own text, which is not a number while it is being typed.
  let typed = String(wanted);
  const fields = (_, edit) => {
    const oninput = ({ target }) => {
      typed = target.value;
      edit({ count: target.valueAsNumber }, target.validationMessage);
    };
    return h(
      "label",
      `Instances, from ${min} to ${max}`,
      h("input", {
        type: "number",
        required: true,
        min,
        max,
        value: typed,
        oninput,
        onfocus: ({ target }) => target.select(),
      }),
    );
  };
  const note = "Unhealthy instances are removed first, then the highest. Autoscaling goes on from the new count.";
  return actionButton("Scale", {
    name: "scale",
    title: `Scale ${name}`,
    verb: "Scale",
    note,
    body: { group: name, count: wanted },
    fields,
  });
}

export function maintenanceAction({ name: node, maintenance }) {
  if (maintenance) {
    const note = "It takes resources again, and those that left for the maintenance come back.";
    const [verb, title] = ["End maintenance", `End the maintenance of ${node}`];
    return actionButton(verb, { name: "maintenance", title, verb, note, body: { node, switch: "off" } });
  }
  return actionButton("Start maintenance", {
    name: "maintenance",
    title: `Drain ${node} for maintenance`,
    verb: "Drain",
    note: "Its resources move away, and it stays empty until the maintenance is ended, also across reboots.",
    body: { node, switch: "on" },
    fields: (body, edit) => tick("Force it: what has no place to go keeps running here", body, "force", edit),
  });
}

const tick = (label, body, key, edit) =>
  h(
    "label.tick",
    h("input", { type: "checkbox", checked: !!body[key], oninput: ({ target }) => edit({ [key]: target.checked }) }),
    label,
  );
