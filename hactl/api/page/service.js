// Requests to hacrm-api.

import { session, signOut } from "./session.js";

export class ServiceError extends Error {
  /** `status` is 0 if no answer came, and `answer` is the body of one that did. */
  constructor(message, status = 0, answer = null) {
    super(message);
    Object.assign(this, { status, answer });
  }
}

/** Returns the JSON answer. With a `body`, it is a POST. */
export async function request(path, options) {
  const response = await send(path, options);
  return response.json().catch(unanswered);
}

/** Yields the messages of an event stream. */
export async function* stream(path, signal) {
  const reader = (await send(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(unanswered);
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
  }
}

async function send(path, { body, headers, signal } = {}) {
  const { token } = session;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }), ...headers },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal,
  }).catch(unanswered);
  if (response.ok) return response;
  // A proxy's error is not JSON.
  const answer = await response.json().catch(() => null);
  const message = answer?.error || `The service answered with status ${response.status}.`;
  if (response.status === 401 && token === session.token) signOut(message);
  throw new ServiceError(message, response.status, answer);
}

function unanswered() {
  throw new ServiceError("The service does not answer.");
}
