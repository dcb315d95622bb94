// Asks for one change, and follows it to its end.

import { redraw } from "./redraw.js";
import { request, stream } from "./service.js";

export class Change {
  /** "running", "done", "failed", or "unknown" if the answer was lost. */
  state = "running";
  progress = [];
  error = "";
  // With the same key, asking again never does it twice.
  #key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  #left = new AbortController();

  constructor(name, body) {
    Object.assign(this, { name, body });
  }

  async run() {
    Object.assign(this, { state: "running", error: "" });
    redraw();
    let change = null;
    try {
      change = await request(`v1/${this.name}?wait=0`, { body: this.body, headers: { "Idempotency-Key": this.#key } });
      if (change.finished) this.progress = change.progress;
      else change = await this.#follow(change);
      this.state = !change.finished ? "unknown" : change.ok ? "done" : "failed";
      this.error = change.error;
    } catch (error) {
      const refused = !change && error.status >= 400 && error.status < 500;
      Object.assign(this, { state: refused ? "failed" : "unknown", error: error.message });
      this.progress = error.answer?.progress ?? this.progress;
    }
    redraw();
  }

  /** Stops following. The change itself goes on. */
  leave() {
    this.#left.abort();
  }

  async #follow(change) {
    this.progress = [];
    for await (change of stream(`v1/changes/${encodeURIComponent(change.id)}/live`, this.#left.signal)) {
      this.progress = this.progress.concat(change.progress);
      redraw();
    }
    return change;
  }
}
