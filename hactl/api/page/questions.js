// What a view has to ask the service, such as a plan. It is asked while it is shown, and again when it may have changed.

import { cluster } from "./cluster.js";
import { redraw } from "./redraw.js";
import { request } from "./service.js";

const LEAST_PAUSE = 1000;
// A question that is hard for the service is repeated that much less often.
const PAUSE_PER_WAIT = 4;

let shown = new Map();
let shownBefore = new Map();

/** Returns `{answer, error}`, both null until the first reply. */
export function ask(path, { body, version = cluster.version } = {}) {
  const key = JSON.stringify([path, body]);
  const question = shown.get(key) ?? shownBefore.get(key) ?? { answer: null, error: null, resting: false };
  shown.set(key, question);
  if (!question.resting && question.version !== version) put(question, path, body, version);
  return question;
}

/** Forgets the questions that the last drawing did not ask. */
export function forgetUnasked() {
  [shownBefore, shown] = [shown, new Map()];
}

async function put(question, path, body, version) {
  const began = performance.now();
  let pause = LEAST_PAUSE;
  question.resting = true;
  try {
    Object.assign(question, { answer: await request(path, { body }), error: null, version });
  } catch (error) {
    const passing = error.status === 0 || error.status === 429 || error.status >= 500;
    Object.assign(question, { answer: null, error, version: passing ? null : version });
    if (passing) pause *= 3;
  }
  redraw();
  setTimeout(
    () => {
      question.resting = false;
      redraw();
    },
    Math.max(pause, PAUSE_PER_WAIT * (performance.now() - began)),
  );
}
