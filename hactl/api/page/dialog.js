// Every action goes through this dialog: it shows the plan, then asks, then shows the progress.

import { Change } from "./change.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { staleness } from "./live.js";
import { answered, badge, notice, prose, reason } from "./parts.js";
import { plan } from "./plan.js";
import { ask } from "./questions.js";
import { redraw } from "./redraw.js";
import { mayAct, session } from "./session.js";
import { counted } from "./words.js";

const MOST_LINES = 100;
const STATES = {
  running: ["busy", "Under way"],
  done: ["good", "Done"],
  failed: ["bad", "Failed"],
  unknown: ["warn", "Outcome unknown"],
};

let open = null;

/** An action that is not a change of the cluster brings its own `planPath` and `perform`. */
export function openDialog(action) {
  open = { action, body: action.body, mistake: "", change: null };
  redraw();
}

export function closeDialog() {
  open?.change?.leave();
  open = null;
  redraw();
}

/** The browser keeps the focus inside a modal dialog, and gives it back to the opener. */
export function showOrHideDialog() {
  const element = document.querySelector("dialog");
  if (open && element && !element.open) element.showModal();
  if (!open && element?.open) element.close();
}

export const dialog = () =>
  h(
    "dialog",
    { "aria-labelledby": "dialog-title", onclose: ({ target }) => target.open || closeDialog() },
    open && [
      h("header", h("h2", { id: "dialog-title" }, open.action.title)),
      open.change ? progress(open) : proposal(open),
    ],
  );

function proposal({ action, body, mistake }) {
  const edit = (changes, mistake = "") => {
    Object.assign(open, { body: { ...body, ...changes }, mistake });
    redraw();
  };
  const asked = mistake ? {} : action.planPath ? ask(action.planPath) : ask(`v1/plan/${action.name}`, { body });
  const stale = staleness();
  const ready = asked.answer && !stale;
  const confirm = () => {
    if (!ready) return;
    if (action.perform) {
      action.perform();
      return closeDialog();
    }
    open.change = new Change(action.name, body);
    open.change.run();
    // The button under the finger goes, and a second press must not land on another.
    queueMicrotask(() => document.querySelector("dialog .progress").focus());
  };
  const refusal =
    asked.error?.status === 409 && notice("bad", h("strong", "This would be refused. "), reason(asked.error.message));
  return [
    h(
      "div.body",
      h("p.note", prose(action.note)),
      action.fields && h("div.fields", action.fields(body, edit)),
      h("h3", "The plan"),
      // It takes the focus so that the keyboard can scroll a long plan.
      h(
        "div.forecast",
        { role: "region", "aria-label": "The plan", tabindex: 0 },
        mistake ? notice("warn", mistake) : refusal || answered(asked, plan),
      ),
    ),
    h(
      "footer",
      !mayAct() &&
        h(
          "p",
          icon("lock"),
          h("span", `${session.caller.name} is a viewer, and cannot act. Sign in with an operator's token.`),
        ),
      mayAct() &&
        stale &&
        h("p", icon("stale"), h("span", `${stale.title}: the plan cannot be trusted, so this has to wait.`)),
      h("button", { key: "close", autofocus: !action.fields, onclick: closeDialog }, mayAct() ? "Cancel" : "Close"),
      mayAct() &&
        h(
          "button.primary",
          { class: action.disrupts && "danger", "aria-disabled": !ready, onclick: confirm },
          action.verb,
        ),
    ),
  ];
}

function progress({ change }) {
  const { state, error } = change;
  const hidden = change.progress.length - MOST_LINES;
  const line = ({ text, warning }, index) =>
    h("li", { key: index, class: warning && "warn" }, warning && icon("warn", "warning"), prose(text.trim()));
  return [
    h(
      "div.body.progress",
      { tabindex: -1 },
      h("p.outcome", { role: "status" }, badge(...STATES[state])),
      error && notice(STATES[state][0], reason(error)),
      state === "unknown" &&
        h("p.note", "It may have been carried out. Asking again is safe, since it is done only once."),
      hidden > 0 && h("p.note", `${counted(hidden, "earlier line")} left out.`),
      change.progress.length > 0 && h("ol.log", { role: "log" }, change.progress.map(line).slice(-MOST_LINES)),
    ),
    h(
      "footer",
      state === "running" && h("p", "It goes on if you close this."),
      state === "unknown" && h("button", { key: "again", onclick: () => change.run() }, "Ask again"),
      h("button", { key: "close", onclick: closeDialog }, "Close"),
    ),
  ];
}
