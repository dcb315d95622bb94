// Keeps the stream of the cluster's status open, and knows when what is shown can no longer be trusted.

import { cluster, forget, take } from "./cluster.js";
import { redraw } from "./redraw.js";
import { ServiceError, request, stream } from "./service.js";
import { session } from "./session.js";

// The service speaks every 2 s. These are in milliseconds.
const SILENCE = 6000;
const GIVE_UP = 20000;
const RETRY = 1500;

export const link = { heard: 0, problem: "" };
let following = null;

/** Opens or closes the stream. A browser allows few connections to one host, so a hidden tab holds none. */
export function keepFollowing() {
  const token = document.hidden ? null : session.token;
  if (!session.caller) forget();
  if (token === (following?.token ?? null)) return;
  following?.stop.abort();
  following = token && { token, stop: new AbortController() };
  link.problem = cluster.overview ? "The page paused while it was hidden." : "";
  if (following) follow(following.stop.signal);
}

async function follow(stopped) {
  while (!stopped.aborted) {
    const problem = await listen(stopped).catch((error) => {
      if (!(error instanceof ServiceError)) reportError(error);
      return error.message;
    });
    if (stopped.aborted) return;
    link.problem = problem;
    redraw();
    await new Promise((resume) => setTimeout(resume, RETRY));
  }
}

async function listen(stopped) {
  const silent = new AbortController();
  const signal = AbortSignal.any([stopped, silent.signal]);
  const watch = () => setTimeout(() => silent.abort(), GIVE_UP);
  let timer = watch();
  try {
    session.caller = await request("v1/caller", { signal });
    for await (const message of stream("v1/live", signal)) {
      clearTimeout(timer);
      timer = watch();
      take(message);
      Object.assign(link, { heard: Date.now(), problem: "" });
      redraw();
    }
    return "The service closed the connection.";
  } finally {
    clearTimeout(timer);
    silent.abort();
  }
}

export const secondsSinceHeard = () => Math.max(0, Date.now() - link.heard) / 1000;

/** Says why the status may be out of date, or returns null. */
export function staleness() {
  if (link.problem || Date.now() - link.heard > SILENCE) {
    const why = link.problem || "The service has gone silent.";
    return { title: "Not live", why: `${why} The cluster itself may be fine. Trying again.`, since: link.heard };
  }
  if (cluster.storeLost) {
    const why = `The service on ${session.caller.node} cannot reach the store, so this is what it last knew.`;
    return { title: "Store lost", why };
  }
  if (cluster.overview.manager_problem) {
    const why = "Until one takes over, nothing is recovered and nothing here is brought up to date.";
    return { title: "No manager", why };
  }
  return null;
}
