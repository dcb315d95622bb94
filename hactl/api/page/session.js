// Who is signed in. The token is sent as a header and is never a cookie, so no other site can use it.

import { redraw } from "./redraw.js";

const KEY = "hacrm-token";

export const session = {
  token: sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  caller: null,
  refusal: "",
};

export function signIn(token, remember) {
  signOut();
  // Nothing else can go into a header.
  if (!/^[!-~]+$/.test(token)) return signOut("That is not a token. Paste the one that `hactl token create` printed.");
  (remember ? localStorage : sessionStorage).setItem(KEY, token);
  session.token = token;
}

export function signOut(refusal = "") {
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.getItem(KEY) === session.token) storage.removeItem(KEY);
  }
  Object.assign(session, { token: null, caller: null, refusal });
  redraw();
}

export const mayAct = () => session.caller.role !== "viewer";
