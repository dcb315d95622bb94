// What is shown until the first status has come.

import { h } from "./dom.js";
import { logo } from "./icons.js";
import { link } from "./live.js";
import { notice, reason } from "./parts.js";
import { session, signIn, signOut } from "./session.js";

const gate = (...body) => h("main.gate", h("div.panel", h("div.brand", logo(), "hacrm"), body));

export function signInForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    const { token, remember } = event.target.elements;
    signIn(token.value.trim(), remember.checked);
  };
  return gate(
    h("h1", "Sign in"),
    session.refusal && h("div", { role: "alert" }, notice("bad", reason(session.refusal))),
    h(
      "form",
      { onsubmit },
      h(
        "label",
        "Token",
        h("input", { id: "token", name: "token", type: "password", required: true, autocomplete: "off" }),
      ),
      h("label.tick", h("input", { name: "remember", type: "checkbox" }), "Remember it in this browser"),
      h("button.primary", "Sign in"),
    ),
    h("p.note", "To make one, run this as root on any host:"),
    h("p", h("code", "hactl token create NAME --role viewer")),
  );
}

export const connecting = () =>
  gate(
    h("h1", "Connecting…"),
    link.problem && h("div", { role: "alert" }, notice("warn", reason(link.problem), " Trying again.")),
    h("button", { onclick: () => signOut() }, "Sign out"),
  );
