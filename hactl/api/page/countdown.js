// How long the resources of a silent node still wait.

import { cluster } from "./cluster.js";
import { h } from "./dom.js";
import { secondsSinceHeard, staleness } from "./live.js";
import { duration } from "./words.js";

export function countdown(node) {
  const silence = cluster.silences.get(node);
  // Without a manager or a store, no recovery comes when the time is up.
  if (!silence || staleness()) return null;
  const silent = silence.silent_for + secondsSinceHeard();
  const timed = silence.recovery_in !== null;
  const left = Math.max(0, silence.recovery_in - secondsSinceHeard());
  const words = left ? `Recovery within ${duration(Math.ceil(left))}` : "Recovery is due";
  return h(
    "div.countdown",
    { role: "timer" },
    h("strong", timed ? words : "Waiting alone will not recover it"),
    h("span", `silent for ${duration(silent)}`),
    timed && h("progress", { value: silent / (silent + left || 1), "aria-hidden": true }),
  );
}
