// The address says what is shown, so that it can be bookmarked and sent: `#/resource?name=web`.

import { redraw } from "./redraw.js";

export function route() {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash);
  return { view, query: new URLSearchParams(query) };
}

export function href(view, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${view}${search && "?"}${search}`;
}

/** Changes a filter of the present view, without a new entry in the history. */
export function refine(changes) {
  const { view, query } = route();
  history.replaceState(null, "", href(view, { ...Object.fromEntries(query), ...changes }));
  redraw();
}
